//! Reads the bodies of requests, with room reserved for each message before its bytes are read.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use futures::{FutureExt, StreamExt, future::BoxFuture};
use http_body::{Frame, SizeHint};

use crate::{
    auth::quotas::{Place, Room},
    error::{Error, Result},
};

/// A gRPC message follows a flag and its length.
pub(super) const PREFIX: usize = 5;

/// Smaller messages take nothing of the server's room, so that no large ones can keep Verify out.
const SMALL: usize = 4096;

/// The time in which a message that has begun must end.
const MESSAGE_TIME: Duration = Duration::from_secs(60);

/// Where a caller's bytes in flight are counted.
#[derive(Clone)]
pub(super) struct ByteBudget {
    pub own: Room,
    pub server: Room,
    pub largest_message: usize,
}

/// Bytes, and their room, which is free again once this is dropped.
pub(super) struct Received {
    pub bytes: Bytes,
    pub room: Vec<Place>,
}

/// The messages of a gRPC call. Nothing of one is kept once it is dropped, whereas tonic's reader
/// holds a buffer as large as the largest for as long as the call lasts.
pub(super) struct Messages {
    chunks: BodyDataStream,
    unread: Bytes,
    pub budget: ByteBudget,
}

impl ByteBudget {
    pub fn reserve(&self, bytes: usize) -> Result<Vec<Place>> {
        let rooms = if bytes > SMALL { &[&self.own, &self.server][..] } else { &[&self.own] };
        rooms.iter().map(|room| room.take(bytes)).collect()
    }

    fn check_size(&self, bytes: usize) -> Result<()> {
        if bytes > self.largest_message { Err(Error::MessageTooLarge(self.largest_message)) } else { Ok(()) }
    }
}

impl Messages {
    pub fn new(body: Body, budget: ByteBudget) -> Self {
        Self { chunks: body.into_data_stream(), unread: Bytes::new(), budget }
    }

    /// The next message, with its prefix.
    pub async fn next(&mut self) -> Result<Option<Received>> {
        if !self.has_more().await? {
            return Ok(None);
        }
        tokio::time::timeout(MESSAGE_TIME, self.read_message()).await.map_err(|_| Error::TimedOut)?.map(Some)
    }

    /// The one message of a call that takes no stream.
    pub async fn only(mut self) -> Result<Received> {
        match (self.next().await?, self.has_more().await?) {
            (Some(message), false) => Ok(message),
            _ => Err(Error::Invalid("this call takes exactly one message".into())),
        }
    }

    async fn read_message(&mut self) -> Result<Received> {
        let mut bytes = Vec::new();
        self.read_up_to(PREFIX, &mut bytes).await?;
        let length = u32::from_be_bytes([bytes[1], bytes[2], bytes[3], bytes[4]]) as usize;
        self.budget.check_size(length)?;
        let room = self.budget.reserve(length)?;
        self.read_up_to(PREFIX + length, &mut bytes).await?;
        Ok(Received { bytes: bytes.into(), room })
    }

    async fn read_up_to(&mut self, length: usize, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.reserve_exact(length - bytes.len());
        while bytes.len() < length {
            if !self.has_more().await? {
                return Err(Error::Invalid("the call ended within a message".into()));
            }
            bytes.extend_from_slice(&self.unread.split_to(self.unread.len().min(length - bytes.len())));
        }
        Ok(())
    }

    async fn has_more(&mut self) -> Result<bool> {
        while self.unread.is_empty() {
            // Even when empty, it would keep the connection's buffer.
            self.unread = Bytes::new();
            let Some(chunk) = self.chunks.next().await else { return Ok(false) };
            self.unread = chunk.map_err(|_| Error::BrokenOff)?;
        }
        Ok(true)
    }
}

/// The whole body of an HTTP request.
pub(super) async fn whole(body: Body, budget: &ByteBudget) -> Result<Received> {
    let declared = body.size_hint().lower() as usize;
    let mut chunks = body.into_data_stream();
    if let Err(error) = budget.check_size(declared) {
        // Most clients read no answer until they have sent everything.
        if declared <= 2 * budget.largest_message {
            while let Some(Ok(_)) = chunks.next().await {}
        }
        return Err(error);
    }
    let (mut room, mut reserved) = (budget.reserve(declared)?, declared);
    let mut bytes = Vec::with_capacity(declared);
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Error::BrokenOff)?;
        let length = bytes.len() + chunk.len();
        budget.check_size(length)?;
        if length > reserved {
            let more = length.next_power_of_two() - reserved;
            room.extend(budget.reserve(more)?);
            reserved += more;
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Received { bytes: bytes.into(), room })
}

/// A response's body that ends early when `cut` does. What `cut` owns is held until it is sent.
pub(super) fn until(body: Body, cut: impl Future<Output = ()> + Send + 'static) -> Body {
    Body::new(Until { body, cut: Some(cut.boxed()) })
}

struct Until {
    body: Body,
    cut: Option<BoxFuture<'static, ()>>,
}

impl HttpBody for Until {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            return Poll::Ready(frame);
        }
        if self.cut.as_mut().is_some_and(|cut| cut.poll_unpin(context).is_pending()) {
            return Poll::Pending;
        }
        self.cut = None;
        Poll::Ready(Some(Err(axum::Error::new(Error::Overloaded))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(chunks: &[&'static [u8]], room: usize) -> Messages {
        let chunks: Vec<_> = chunks.iter().map(|chunk| Ok::<_, Error>(Bytes::from_static(chunk))).collect();
        let [own, server] = [room, 0].map(Room::new);
        let body = Body::from_stream(futures::stream::iter(chunks));
        Messages::new(body, ByteBudget { own, server, largest_message: 8 })
    }

    #[tokio::test]
    async fn messages_are_read_across_chunks_and_hold_their_room_until_dropped() {
        let mut call = messages(&[b"\0\0\0", b"\0\x03ab", b"c\0\0\0\0\x02de\0\0\0\0\x02"], 3);
        assert_eq!(&call.next().await.unwrap().unwrap().bytes[PREFIX..], b"abc");
        let second = call.next().await.unwrap().unwrap();
        assert_eq!(&second.bytes[PREFIX..], b"de");
        assert!(matches!(call.next().await, Err(Error::Overloaded)));
    }

    #[tokio::test]
    async fn a_message_that_is_too_large_or_cut_short_is_refused() {
        assert!(matches!(messages(&[b"\0\0\0\0\x09"], 99).next().await, Err(Error::MessageTooLarge(8))));
        assert!(matches!(messages(&[b"\0\0\0\0\x03ab"], 99).next().await, Err(Error::Invalid(_))));
    }
}
