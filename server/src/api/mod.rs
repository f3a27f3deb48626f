//! The server's two faces. Handlers only translate; the components do the work.

mod admission;
mod bodies;
mod grpc;
mod http;
mod messages;
mod observation;
mod status;

pub use admission::Capacity;
pub use grpc::router as grpc;
pub use http::router as http;
