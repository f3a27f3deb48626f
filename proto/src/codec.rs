//! Prost's codec, with a bound on what a request may unfold into.
//!
//! An empty `Samples` takes two bytes on the wire and over a hundred in memory, so the limit on a
//! message's size alone would let one request claim a gigabyte.

use prost::{
    Message, Name,
    bytes::Buf,
    encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field},
};
use tonic::{
    Status,
    codec::{Codec, DecodeBuf, Decoder},
};
use tonic_prost::{ProstCodec, ProstEncoder};

/// Messages and texts in the two outer levels of a request, which hold all its lists.
const MOST_PARTS: usize = 50_000;

pub struct BoundedCodec<T, U>(ProstCodec<T, U>);

pub struct BoundedDecoder<U>(std::marker::PhantomData<U>);

impl<T, U> Default for BoundedCodec<T, U> {
    fn default() -> Self {
        Self(ProstCodec::default())
    }
}

impl<T: Message + Send + 'static, U: Name + Default + Send + 'static> Codec for BoundedCodec<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = BoundedDecoder<U>;

    fn encoder(&mut self) -> Self::Encoder {
        self.0.encoder()
    }

    fn decoder(&mut self) -> Self::Decoder {
        BoundedDecoder(std::marker::PhantomData)
    }
}

impl<U: Name + Default> Decoder for BoundedDecoder<U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, source: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        decode_bounded(&source.copy_to_bytes(source.remaining())).map(Some)
    }
}

/// Decodes one message, unless it is a request of too many parts.
pub fn decode_bounded<M: Name + Default>(bytes: &[u8]) -> Result<M, Status> {
    if M::NAME.ends_with("Request") && parts(bytes, 2) > MOST_PARTS {
        return Err(Status::invalid_argument(format!("the request has more than {MOST_PARTS} parts")));
    }
    M::decode(bytes).map_err(|error| Status::invalid_argument(error.to_string()))
}

/// Counts length-delimited fields, `depth` levels down. It stops where the bytes are no message.
fn parts(mut bytes: &[u8], depth: usize) -> usize {
    let mut count = 0;
    while depth > 0
        && count <= MOST_PARTS
        && let Ok((tag, kind)) = decode_key(&mut bytes)
    {
        if kind == WireType::LengthDelimited {
            let Some(inner) =
                decode_varint(&mut bytes).ok().and_then(|length| bytes.split_off(..length as usize))
            else {
                break;
            };
            count += 1 + parts(inner, depth - 1);
        } else if skip_field(kind, tag, &mut bytes, DecodeContext::default()).is_err() {
            break;
        }
    }
    count
}
