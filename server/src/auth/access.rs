//! Knows callers by their tokens, and whether this server may serve them.
//!
//! The [`Rules`] are cached under an epoch, which every change raises. The epoch is checked four times a
//! second. If it has not been confirmed within a second, no call is let in until it is, so a revocation
//! cannot be outlived by losing the database.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use moka::sync::Cache;
use tokio::{
    sync::{Mutex, Semaphore, watch},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::{caller::Caller, quotas::Allowance, rules::Rules};
use crate::{
    clock::Clock,
    error::{Error, Result},
    store::{self, Db, Store, Tx, engine::Engine, settings::Epochs},
    vault::{MasterKey, sha256},
};

const TRUSTED_FOR: Duration = Duration::from_millis(900);
const CACHED_TOKENS: u64 = 100_000;

/// Lookups of tokens that are not cached, so that a change of rules cannot take every connection.
const LOOKUPS: usize = 2;

pub struct Access {
    store: Store,
    master: Arc<MasterKey>,
    clock: Clock,
    /// This server's own.
    engine: Engine,
    /// Cancelled when the server begins to stop. It ends the calls that never end by themselves.
    pub closing: CancellationToken,
    current: watch::Sender<Arc<Snapshot>>,
    confirmed: watch::Sender<Instant>,
    refreshing: Mutex<()>,
    lookups: Semaphore,
    /// By name and rate. They outlive the rules, so that a change to one token resets no other.
    allowances: Cache<(String, i32), Arc<Allowance>>,
}

struct Snapshot {
    epochs: Epochs,
    rules: Arc<Rules>,
    callers: Cache<[u8; 32], Arc<Caller>>,
    /// Why this server cannot serve the database, if it cannot.
    obstacle: Option<String>,
}

/// The hash of the token in an `authorization` header.
pub fn token_hash(authorization: Option<&[u8]>) -> Option<[u8; 32]> {
    let (scheme, secret) = authorization?.split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| sha256(secret.trim_ascii()))
}

impl Access {
    pub async fn load(store: Store, master: Arc<MasterKey>, clock: Clock, engine: Engine) -> Result<Self> {
        let mut db = store.connection().await?;
        let epochs = store::settings::epochs(&mut db).await?;
        let snapshot = Snapshot::new(epochs, Arc::new(Rules::load(&mut db, &master).await?), engine);
        Ok(Self {
            store,
            master,
            clock,
            engine,
            closing: CancellationToken::new(),
            current: watch::Sender::new(Arc::new(snapshot)),
            confirmed: watch::Sender::new(Instant::now()),
            refreshing: Mutex::new(()),
            lookups: Semaphore::new(LOOKUPS),
            allowances: Cache::new(CACHED_TOKENS),
        })
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.current.borrow().rules.clone()
    }

    pub fn epochs(&self) -> Epochs {
        self.current.borrow().epochs
    }

    pub fn knows_token(&self, hash: &[u8; 32]) -> bool {
        self.current.borrow().rules.hashes.contains(hash)
    }

    /// Waits for the next check of the rules, as another server may have only just made the token.
    pub async fn await_token(&self, hash: &[u8; 32]) -> Result<()> {
        let (asked, mut checks) = (Instant::now(), self.confirmed.subscribe());
        let checked = async { checks.wait_for(|confirmed| *confirmed >= asked).await.map(drop) };
        drop(timeout(4 * TRUSTED_FOR, checked).await.map_err(|_| Error::Unavailable)?);
        if self.knows_token(hash) { Ok(()) } else { Err(Error::BadToken) }
    }

    /// The caller whose secret has this hash, as they are now.
    pub async fn caller(&self, hash: [u8; 32]) -> Result<Arc<Caller>> {
        let snapshot = self.confirmed_snapshot().await?;
        let caller = match snapshot.callers.get(&hash) {
            Some(caller) => caller,
            None => self.look_up(&snapshot, hash).await?,
        };
        if self.clock.now() < caller.expires_at { Ok(caller) } else { Err(Error::BadToken) }
    }

    /// Waits until an open call must end, and says why.
    pub async fn ending(&self, caller: &Caller) -> Error {
        let mut changes = self.current.subscribe();
        let revoked = async {
            loop {
                if let Err(error) = self.caller(caller.hash).await {
                    return error;
                }
                let lifetime =
                    Duration::from_micros((caller.expires_at - self.clock.now()).max(100_000) as u64);
                drop(timeout(lifetime, changes.changed()).await);
            }
        };
        self.closing.run_until_cancelled(revoked).await.unwrap_or(Error::Unavailable)
    }

    /// Fails unless the database has answered within the last second, and this server can serve it.
    pub async fn readiness(&self) -> Result<()> {
        timeout(2 * TRUSTED_FOR, self.confirmed_snapshot()).await.map_err(|_| Error::Unavailable)?.map(drop)
    }

    pub fn is_in_service(&self) -> bool {
        self.current.borrow().obstacle.is_none()
    }

    /// Catches up with all that was committed before this call.
    pub async fn refresh(&self) -> Result<()> {
        self.refresh_unless_confirmed_since(Instant::now()).await
    }

    /// Catches up with an epoch that was just read from the store.
    pub async fn catch_up_with(&self, epoch: i64) -> Result<()> {
        if self.epochs().rules < epoch { self.refresh().await } else { Ok(()) }
    }

    /// Commits a change to tokens, policies or keys, and applies it on this server at once.
    pub async fn commit_change(&self, mut tx: Tx) -> Result<()> {
        store::settings::rules_changed(&mut tx).await?;
        tx.commit().await?;
        // The change is made. If this fails, the rules are stale within a second anyway.
        drop(self.refresh().await);
        Ok(())
    }

    async fn confirmed_snapshot(&self) -> Result<Arc<Snapshot>> {
        if self.confirmed_at().elapsed() > TRUSTED_FOR {
            let refresh = self.refresh_unless_confirmed_since(Instant::now() - TRUSTED_FOR);
            timeout(5 * TRUSTED_FOR, refresh).await.map_err(|_| Error::Unavailable)??;
        }
        let snapshot = self.current.borrow().clone();
        match &snapshot.obstacle {
            Some(obstacle) => Err(Error::CannotServe(obstacle.clone())),
            None => Ok(snapshot),
        }
    }

    async fn refresh_unless_confirmed_since(&self, since: Instant) -> Result<()> {
        let _turn = self.refreshing.lock().await;
        if self.confirmed_at() >= since {
            return Ok(());
        }
        let mut db = self.store.connection().await?;
        let asked = Instant::now();
        let epochs = store::settings::epochs(&mut db).await?;
        if epochs != self.epochs() {
            self.reload(&mut db, epochs).await?;
        }
        self.confirmed.send_replace(asked);
        Ok(())
    }

    async fn reload(&self, db: &mut Db, epochs: Epochs) -> Result<()> {
        let is_readable = epochs.schema <= store::schema::newest();
        let rules = if is_readable { Arc::new(Rules::load(db, &self.master).await?) } else { self.rules() };
        self.current.send_replace(Arc::new(Snapshot::new(epochs, rules, self.engine)));
        Ok(())
    }

    async fn look_up(&self, snapshot: &Snapshot, hash: [u8; 32]) -> Result<Arc<Caller>> {
        if !snapshot.rules.hashes.contains(&hash) {
            return Err(Error::BadToken);
        }
        let _turn = timeout(2 * TRUSTED_FOR, self.lookups.acquire()).await.map_err(|_| Error::Overloaded)?;
        if let Some(caller) = snapshot.callers.get(&hash) {
            return Ok(caller);
        }
        let token = store::tokens::by_hash(&mut *self.store.connection().await?, &hash).await?;
        let token = token.ok_or(Error::BadToken)?;
        let allowance = self
            .allowances
            .get_with((token.name.clone(), token.rate_limit), || Arc::new(Allowance::new(token.rate_limit)));
        let caller = Arc::new(Caller::new(token, hash, allowance));
        snapshot.callers.insert(hash, caller.clone());
        Ok(caller)
    }

    fn confirmed_at(&self) -> Instant {
        *self.confirmed.borrow()
    }
}

impl Snapshot {
    fn new(epochs: Epochs, rules: Arc<Rules>, own: Engine) -> Self {
        let obstacle = match store::schema::check(epochs.schema) {
            Err(too_new) => Some(too_new.to_string()),
            Ok(()) => epochs.engine.check(own).err(),
        };
        if let Some(obstacle) = &obstacle {
            tracing::error!("this server is not in service: {obstacle}");
        }
        Self { epochs, rules, callers: Cache::new(CACHED_TOKENS), obstacle }
    }
}
