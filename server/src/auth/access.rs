//! Knows callers by their tokens.
//!
//! Tokens, policies and signing keys are cached as [`Rules`] under an epoch, which every change
//! raises. The epoch is checked four times a second. If it has not been confirmed within a second,
//! no call is let in until it is, so a revocation cannot be outlived by losing the database.
//! The rules hold every token's hash, so a wrong token costs the database nothing.

use std::{
    collections::{HashMap, HashSet},
    num::NonZeroU32,
    sync::Arc,
    time::{Duration, Instant},
};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock};
use moka::sync::Cache;
use stridegate_engine::{Micros, trust::Policy};
use stridegate_proto::Role;
use tokio::sync::{Semaphore, watch};

use super::{App, assertions::Signer, ingest::SAMPLES_A_TOKEN, policies};
use crate::{
    error::{Error, Result},
    store::{self, Db, Store, settings::Epochs, tokens::TokenRow},
    vault::{MasterKey, sha256},
};

const TRUSTED_FOR: Duration = Duration::from_millis(900);
const CACHED_TOKENS: u64 = 100_000;

/// Lookups of tokens that are not cached, so that a change of rules cannot take every connection.
const LOOKUPS: usize = 2;

/// A part of what a server takes, so that one token leaves room for the rest.
const CALLS_A_TOKEN: usize = 2048;
const WATCHES_A_TOKEN: usize = 64;
const STREAMS_A_TOKEN: usize = 20_000;
const CONNECTIONS_A_TOKEN: usize = 8192;
const BYTES_A_TOKEN: usize = 48 << 20;

pub struct Caller {
    pub name: String,
    pub(super) role: Role,
    /// None means all subjects.
    pub(super) scope: Option<HashSet<String>>,
    pub(super) policies: Vec<String>,
    pub(super) audiences: Vec<String>,
    pub(super) inline: bool,
    pub(super) vouch: bool,
    pub allowance: Arc<Allowance>,
    pub(super) hash: [u8; 32],
    expires_at: Micros,
}

/// A token's share of one server.
pub struct Allowance {
    calls: DefaultDirectRateLimiter,
    /// Samples that may wait to be scored.
    pub samples: Arc<Semaphore>,
    pub watches: Arc<Semaphore>,
    pub open_calls: Arc<Semaphore>,
    pub streams: Arc<Semaphore>,
    pub connections: Arc<Semaphore>,
    /// Bytes of requests that are being read or worked on.
    pub bytes: Arc<Semaphore>,
}

pub(super) struct Rules {
    epochs: Epochs,
    pub policies: HashMap<String, Policy>,
    pub signer: Signer,
    hashes: HashSet<[u8; 32]>,
    callers: Cache<[u8; 32], Arc<Caller>>,
}

pub(super) struct Access {
    rules: watch::Sender<Arc<Rules>>,
    confirmed: watch::Sender<Instant>,
    refreshing: tokio::sync::Mutex<()>,
    lookups: Semaphore,
    /// By name and rate. They outlive the rules, so that a change to one token resets no other.
    allowances: Cache<(String, i32), Arc<Allowance>>,
}

impl Access {
    pub async fn load(store: &Store, master: &MasterKey) -> Result<Self> {
        let mut db = store.connection().await?;
        let epochs = store::settings::epochs(&mut db).await?;
        Ok(Self {
            rules: watch::Sender::new(Arc::new(Rules::load(&mut db, epochs, master).await?)),
            confirmed: watch::Sender::new(Instant::now()),
            refreshing: tokio::sync::Mutex::new(()),
            lookups: Semaphore::new(LOOKUPS),
            allowances: Cache::new(CACHED_TOKENS),
        })
    }

    fn confirmed(&self) -> Instant {
        *self.confirmed.borrow()
    }
}

impl Rules {
    async fn load(db: &mut Db, epochs: Epochs, master: &MasterKey) -> Result<Self> {
        let policies = store::policies::all(db).await?;
        Ok(Self {
            epochs,
            policies: policies.iter().map(|row| (row.name.clone(), policies::for_engine(row))).collect(),
            signer: Signer::new(&store::signing_keys::all(db).await?, master)?,
            hashes: store::tokens::hashes(db).await?.into_iter().collect(),
            callers: Cache::new(CACHED_TOKENS),
        })
    }

    pub fn default_policy(&self) -> Policy {
        self.policies.get("default").copied().unwrap_or_default()
    }
}

impl Caller {
    pub fn is_gateway(&self) -> bool {
        self.role == Role::Gateway
    }

    /// Counts a call or a batch against the token's rate.
    pub fn spend(&self) -> Result<()> {
        let calls = &self.allowance.calls;
        calls.check().map_err(|wait| Error::RateLimited(wait.wait_time_from(calls.clock().now())))
    }
}

/// The hash of the token in an `authorization` header.
pub fn token_hash(authorization: Option<&[u8]>) -> Option<[u8; 32]> {
    let (scheme, secret) = authorization?.split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| sha256(secret.trim_ascii()))
}

impl App {
    pub fn knows_token(&self, hash: &[u8; 32]) -> bool {
        self.access.rules.borrow().hashes.contains(hash)
    }

    /// Waits for the next check of the rules, as another server may have only just made the token.
    pub async fn await_token(&self, hash: &[u8; 32]) -> Result<()> {
        let (asked, mut checks) = (Instant::now(), self.access.confirmed.subscribe());
        let checked = async { checks.wait_for(|confirmed| *confirmed >= asked).await.map(drop) };
        drop(tokio::time::timeout(4 * TRUSTED_FOR, checked).await.map_err(|_| Error::Unavailable)?);
        if self.knows_token(hash) { Ok(()) } else { Err(Error::BadToken) }
    }

    /// The caller as they are now, for a call that stays open.
    pub async fn reauthenticate(&self, caller: &Caller) -> Result<Arc<Caller>> {
        self.caller(caller.hash).await
    }

    /// Waits until an open call must end, and says why.
    pub async fn ending(&self, caller: &Caller) -> Error {
        let mut changes = self.access.rules.subscribe();
        let revoked = async {
            loop {
                if let Err(error) = self.reauthenticate(caller).await {
                    return error;
                }
                let lifetime =
                    Duration::from_micros((caller.expires_at - self.clock.now()).max(100_000) as u64);
                drop(tokio::time::timeout(lifetime, changes.changed()).await);
            }
        };
        self.closing.run_until_cancelled(revoked).await.unwrap_or(Error::Unavailable)
    }

    /// Whether the database has answered within the last second.
    pub async fn is_ready(&self) -> bool {
        matches!(tokio::time::timeout(2 * TRUSTED_FOR, self.confirmed_rules()).await, Ok(Ok(_)))
    }

    pub(super) fn rules(&self) -> Arc<Rules> {
        self.access.rules.borrow().clone()
    }

    /// Catches up with all that was committed before this call.
    pub(super) async fn refresh_rules(&self) -> Result<()> {
        self.refresh_unless_confirmed_since(Instant::now()).await
    }

    /// Catches up with an epoch that was just read from the store.
    pub(super) async fn rules_at(&self, epoch: i64) -> Result<()> {
        if self.rules().epochs.access < epoch { self.refresh_rules().await } else { Ok(()) }
    }

    /// Commits a change to tokens, policies or keys, and applies it on this server at once.
    pub(super) async fn commit_access_change(&self, mut tx: sqlx::PgTransaction<'_>) -> Result<()> {
        store::settings::access_changed(&mut tx).await?;
        tx.commit().await?;
        // The change is made. If this fails, the rules are stale within a second anyway.
        drop(self.refresh_rules().await);
        Ok(())
    }

    async fn confirmed_rules(&self) -> Result<Arc<Rules>> {
        let confirmed = self.access.confirmed();
        if confirmed.elapsed() > TRUSTED_FOR {
            let refresh = self.refresh_unless_confirmed_since(Instant::now() - TRUSTED_FOR);
            tokio::time::timeout(5 * TRUSTED_FOR, refresh).await.map_err(|_| Error::Unavailable)??;
        }
        Ok(self.rules())
    }

    async fn refresh_unless_confirmed_since(&self, since: Instant) -> Result<()> {
        let _turn = self.access.refreshing.lock().await;
        if self.access.confirmed() >= since {
            return Ok(());
        }
        let mut db = self.store.connection().await?;
        let asked = Instant::now();
        let (known, epochs) = (self.rules().epochs, store::settings::epochs(&mut db).await?);
        if epochs != known {
            self.access.rules.send_replace(Arc::new(Rules::load(&mut db, epochs, &self.master).await?));
        }
        if epochs.erasure != known.erasure {
            self.models.clear();
        }
        self.access.confirmed.send_replace(asked);
        Ok(())
    }

    pub async fn caller(&self, hash: [u8; 32]) -> Result<Arc<Caller>> {
        let rules = self.confirmed_rules().await?;
        let caller = match rules.callers.get(&hash) {
            Some(caller) => caller,
            None if !rules.hashes.contains(&hash) => return Err(Error::BadToken),
            None => {
                let turn = tokio::time::timeout(2 * TRUSTED_FOR, self.access.lookups.acquire());
                let _turn = turn.await.map_err(|_| Error::Overloaded)?;
                if let Some(caller) = rules.callers.get(&hash) {
                    return self.unexpired(caller);
                }
                let row = store::tokens::by_hash(&mut *self.store.connection().await?, &hash).await?;
                let caller = Arc::new(self.caller_of(row.ok_or(Error::BadToken)?, hash));
                rules.callers.insert(hash, caller.clone());
                caller
            }
        };
        self.unexpired(caller)
    }

    fn unexpired(&self, caller: Arc<Caller>) -> Result<Arc<Caller>> {
        if self.clock.now() < caller.expires_at { Ok(caller) } else { Err(Error::BadToken) }
    }

    fn caller_of(&self, row: TokenRow, hash: [u8; 32]) -> Caller {
        let rate = NonZeroU32::new(row.rate_limit as u32).unwrap_or(NonZeroU32::MIN);
        let allowance = || {
            let room = |size| Arc::new(Semaphore::new(size));
            Arc::new(Allowance {
                calls: RateLimiter::direct(Quota::per_second(rate)),
                samples: room(SAMPLES_A_TOKEN),
                watches: room(WATCHES_A_TOKEN),
                open_calls: room(CALLS_A_TOKEN),
                streams: room(STREAMS_A_TOKEN),
                connections: room(CONNECTIONS_A_TOKEN),
                bytes: room(BYTES_A_TOKEN),
            })
        };
        Caller {
            allowance: self.access.allowances.get_with((row.name.clone(), row.rate_limit), allowance),
            expires_at: if row.hash == hash { row.expires_at } else { row.previous_expires_at },
            role: Role::named(&row.role).unwrap_or_default(),
            scope: (!row.all_subjects).then(|| row.subjects.into_iter().collect()),
            name: row.name,
            policies: row.policies,
            audiences: row.audiences,
            inline: row.inline,
            vouch: row.vouch,
            hash,
        }
    }
}
