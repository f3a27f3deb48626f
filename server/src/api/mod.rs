//! The server's two faces. Handlers only translate; the services do the work.

mod admission;
mod bodies;
mod grpc;
mod http;
mod observation;

pub use admission::Capacity;
pub use grpc::router as grpc;
pub use http::router as http;
