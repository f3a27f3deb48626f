//! Gathers the requests that arrive together, so that they share one round trip to the database.

use tokio::sync::{Mutex, mpsc, oneshot};

use crate::error::{Error, Result};

pub type Reply<T> = oneshot::Sender<Result<T>>;

/// Its length is bounded by what callers are admitted with, not here.
pub struct Queue<Q, A> {
    sender: mpsc::UnboundedSender<(Q, Reply<A>)>,
    receiver: Mutex<mpsc::UnboundedReceiver<(Q, Reply<A>)>>,
}

impl<Q, A> Queue<Q, A> {
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self { sender, receiver: Mutex::new(receiver) }
    }

    /// Takes its place in the queue at once, not when the future is first polled.
    pub fn ask(&self, question: Q) -> impl Future<Output = Result<A>> + use<Q, A> {
        let (reply, answer) = oneshot::channel();
        drop(self.sender.send((question, reply)));
        async { answer.await.unwrap_or(Err(Error::Unavailable)) }
    }

    /// Waits for one request, and returns it with up to `most` in all.
    pub async fn next_group(&self, most: usize) -> (Vec<Q>, Vec<Reply<A>>) {
        let mut group = Vec::new();
        self.receiver.lock().await.recv_many(&mut group, most).await;
        group.into_iter().unzip()
    }
}

/// Sends each its answer, or all the error that befell the group.
pub fn answer<A>(replies: Vec<Reply<A>>, answers: Result<Vec<Result<A>>>) {
    let answers = answers.unwrap_or_else(|error| replies.iter().map(|_| Err(error.clone())).collect());
    for (reply, answer) in replies.into_iter().zip(answers) {
        drop(reply.send(answer));
    }
}
