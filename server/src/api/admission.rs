//! Lets a call in, on its token's budget or on the small one that all guests share.
//!
//! A guest is whoever shows no valid token. Nothing that guests do takes anything from the others:
//! no place, no bytes, and no turn at the database.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use axum::{
    body::Body,
    extract::{Request, State},
    http::{Extensions, HeaderValue, header::AUTHORIZATION},
    middleware::Next,
    response::Response,
};
use tokio::time::timeout;

use super::bodies::{self, ByteBudget, Messages, Received};
use crate::{
    auth::{
        Access, Caller, Grant, Permission,
        quotas::{Place, Room},
        token_hash,
    },
    error::{Error, Result},
    guests::{GuestRoom, Seat},
    listener::Connection,
    role::Role,
};

/// Calls that await their response. Gateways get half, so that they cannot keep Verify out.
const MOST_CALLS: usize = 8192;
const MOST_STREAMS: usize = 50_000;
const MOST_BYTES: usize = 192 << 20;

/// Time for a call to be received and answered, or for a stream to open.
const DEADLINE: Duration = Duration::from_secs(60);

const GUEST_CALLS: usize = 128;
const GUEST_MESSAGE_BYTES: usize = 1024;
const GUEST_DEADLINE: Duration = Duration::from_secs(5);

/// What a server takes over both its listeners.
pub struct Capacity {
    calls: Room,
    gateway_calls: Room,
    streams: Room,
    bytes: Room,
    guests: Arc<GuestRoom>,
}

#[derive(Clone)]
pub(super) struct Admission {
    pub access: Arc<Access>,
    pub capacity: Arc<Capacity>,
    pub route: fn(&str) -> Route,
    pub refuse: fn(Error) -> Response,
}

/// What a path takes and gives.
pub(super) struct Route {
    pub is_open_to_guests: bool,
    pub takes: Takes,
    pub largest_message: usize,
    pub answers_with_a_stream: bool,
}

pub(super) enum Takes {
    HttpBody,
    OneMessage,
    /// The body is passed on a message at a time.
    Messages,
    /// The handler reads them from the request's [`Incoming`].
    Batches,
}

#[derive(Clone)]
pub(super) struct Incoming(Arc<Mutex<Option<Messages>>>);

/// Marks the response to a guest.
#[derive(Clone, Copy)]
pub(super) struct Guest;

impl Capacity {
    pub fn new() -> Self {
        Self {
            calls: Room::new(MOST_CALLS),
            gateway_calls: Room::new(MOST_CALLS / 2),
            streams: Room::new(MOST_STREAMS),
            bytes: Room::new(MOST_BYTES),
            guests: GuestRoom::new(GUEST_CALLS),
        }
    }
}

impl Incoming {
    pub fn take(&self) -> Option<Messages> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

/// The grant of the caller who was let in with a request.
pub(super) fn grant<P: Permission>(extensions: &Extensions) -> Result<Grant<P>> {
    Grant::of(extensions.get::<Arc<Caller>>().ok_or(Error::NoToken)?)
}

/// Runs before the body is read, so a stranger cannot make the server decode anything.
pub(super) async fn admit(State(admission): State<Admission>, request: Request, next: Next) -> Response {
    let Some(connection) = request.extensions().get::<Arc<Connection>>().cloned() else {
        return (admission.refuse)(Error::internal("a call without a connection"));
    };
    let route = (admission.route)(request.uri().path());
    let hash = token_hash(request.headers().get(AUTHORIZATION).map(HeaderValue::as_bytes));
    let refusal = match admission.identify(hash, &connection).await {
        Ok((caller, place)) => {
            connection.count_valid_call(&caller.allowance.connections);
            let served = timeout(DEADLINE, admission.serve_caller(caller, place, route, request, next)).await;
            return served.unwrap_or(Err(Error::TimedOut)).unwrap_or_else(admission.refuse);
        }
        Err(error) => error,
    };
    let served = match route.is_open_to_guests {
        true => admission.serve_guest(&connection, route, request, next).await,
        false => Err(refusal),
    };
    let mut response = served.unwrap_or_else(admission.refuse);
    response.extensions_mut().insert(Guest);
    response
}

impl Admission {
    /// The caller, and their place among the server's calls.
    async fn identify(
        &self,
        hash: Option<[u8; 32]>,
        connection: &Connection,
    ) -> Result<(Arc<Caller>, Place)> {
        if !hash.is_some_and(|hash| self.access.knows_token(&hash)) {
            connection.count_guest_call();
        }
        let hash = hash.ok_or(Error::NoToken)?;
        if !self.access.knows_token(&hash) {
            as_guest(&self.capacity.guests.enter(connection.peer), self.access.await_token(&hash)).await?;
        }
        let place = self.capacity.calls.take(1)?;
        match self.access.caller(hash).await {
            Err(Error::BadToken) => {
                connection.count_guest_call();
                Err(Error::BadToken)
            }
            caller => Ok((caller?, place)),
        }
    }

    async fn serve_caller(
        &self,
        caller: Arc<Caller>,
        place: Place,
        route: Route,
        mut request: Request,
        next: Next,
    ) -> Result<Response> {
        caller.allowance.spend()?;
        let (own, server) = (&caller.allowance, &self.capacity);
        let mut places = vec![place, own.calls.take(1)?];
        if caller.role == Role::Gateway {
            places.push(server.gateway_calls.take(1)?);
        }
        let stream_places = match route.answers_with_a_stream {
            true => Some(vec![own.streams.take(1)?, server.streams.take(1)?]),
            false => None,
        };
        let budget = ByteBudget {
            own: own.bytes.clone(),
            server: server.bytes.clone(),
            largest_message: route.largest_message,
        };
        request.extensions_mut().insert(caller);
        let response = read_and_run(request, route.takes, budget, next).await?;

        // A caller who does not read the response keeps its place.
        let held = stream_places.unwrap_or(places);
        Ok(response.map(|body| {
            bodies::until(body, async move {
                let _held = held;
                std::future::pending().await
            })
        }))
    }

    async fn serve_guest(
        &self,
        connection: &Connection,
        route: Route,
        request: Request,
        next: Next,
    ) -> Result<Response> {
        let seat = self.capacity.guests.enter(connection.peer);
        let own = Room::new(GUEST_MESSAGE_BYTES);
        let budget = ByteBudget { server: own.clone(), own, largest_message: GUEST_MESSAGE_BYTES };
        let response = as_guest(&seat, read_and_run(request, route.takes, budget, next)).await?;
        Ok(response.map(|body| bodies::until(body, async move { seat.evicted().await })))
    }
}

async fn as_guest<T>(seat: &Seat, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        outcome = timeout(GUEST_DEADLINE, work) => outcome.unwrap_or(Err(Error::TimedOut)),
        () = seat.evicted() => Err(Error::Overloaded),
    }
}

async fn read_and_run(request: Request, takes: Takes, budget: ByteBudget, next: Next) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    let whole = |received: Received| (Body::from(received.bytes), received.room);
    let (body, _room) = match takes {
        Takes::HttpBody => whole(bodies::whole(body, &budget).await?),
        Takes::OneMessage => whole(Messages::new(body, budget).only().await?),
        Takes::Messages => {
            let next = async |mut messages: Messages| {
                Ok::<_, tonic::Status>(messages.next().await?.map(|message| (message.bytes, messages)))
            };
            (Body::from_stream(futures::stream::try_unfold(Messages::new(body, budget), next)), Vec::new())
        }
        Takes::Batches => {
            head.extensions.insert(Incoming(Arc::new(Mutex::new(Some(Messages::new(body, budget))))));
            (Body::empty(), Vec::new())
        }
    };
    Ok(next.run(Request::from_parts(head, body)).await)
}
