//! Protobuf with small buffers. A watch keeps its own for as long as it lasts, and a thousand machines have five each.

use std::marker::PhantomData;

use prost::Message;
use tonic::codec::{BufferSettings, Codec};
use tonic_prost::{ProstDecoder, ProstEncoder};

/// A buffer grows to fit its message.
const FIRST_SIZE: usize = 256;
const FLUSHED_AT: usize = 32 << 10;

pub(crate) struct Frugal<Sent, Received>(PhantomData<(Sent, Received)>);

impl<Sent, Received> Default for Frugal<Sent, Received> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Sent: Message + 'static, Received: Message + Default + 'static> Codec for Frugal<Sent, Received> {
    type Encode = Sent;
    type Decode = Received;
    type Encoder = ProstEncoder<Sent>;
    type Decoder = ProstDecoder<Received>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(BufferSettings::default())
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::new(BufferSettings::new(FIRST_SIZE, FLUSHED_AT))
    }
}
