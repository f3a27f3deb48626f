//! The server's two faces. Handlers only translate; the services do the work.

mod grpc;
mod http;
mod layers;

pub use grpc::router as grpc;
pub use http::router as http;
