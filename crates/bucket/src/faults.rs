//! A store that misbehaves on purpose, for tests. With Tokio's clock paused, a seed replays its faults.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use parking_lot::Mutex;

/// What goes wrong. Chances run from 0 to 1 and are drawn for each request. The default is a healthy store.
#[derive(Clone, Debug, Default)]
pub struct Faults {
    /// The chance that a request fails and has no effect.
    pub fail_before: f64,
    /// The chance that a request takes effect and its answer is lost.
    pub fail_after: f64,
    /// The chance that a put fails, and takes effect within a second afterwards.
    pub land_late: f64,
    /// A request waits up to this long on its way in, and again on its way out.
    pub max_delay: Duration,
    /// Creates overwrite.
    pub ignore_create_condition: bool,
    /// Swaps overwrite.
    pub ignore_swap_condition: bool,
    /// Reads and listings are spared, as on a full disk.
    pub writes_only: bool,
    /// Paths that do not start with this are spared.
    pub prefix: String,
}

impl Faults {
    /// Every request fails.
    pub fn outage() -> Self {
        Self { fail_before: 1.0, ..Self::default() }
    }
}

/// Wraps a store. Clones share their faults.
#[derive(Clone, Debug)]
pub struct FaultyStore {
    inner: Arc<dyn ObjectStore>,
    state: Arc<Mutex<State>>,
}

#[derive(Debug)]
struct State {
    faults: Faults,
    random: fastrand::Rng,
    requests: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
}

/// What happens to one request.
#[derive(Default)]
struct Fate {
    delays: [Duration; 2],
    fails_before: bool,
    fails_after: bool,
    lands_after: Option<Duration>,
}

impl FaultyStore {
    /// Starts healthy.
    pub fn new(inner: Arc<dyn ObjectStore>, seed: u64) -> Arc<Self> {
        let state = State { faults: Faults::default(), random: fastrand::Rng::with_seed(seed), requests: 0 };
        Arc::new(Self { inner, state: Arc::new(Mutex::new(state)) })
    }

    /// Over an empty store in memory.
    pub fn in_memory(seed: u64) -> Arc<Self> {
        Self::new(Arc::new(InMemory::new()), seed)
    }

    /// Replaces the faults, for requests that start from now on.
    pub fn set(&self, faults: Faults) {
        self.state.lock().faults = faults;
    }

    /// Ends all faults.
    pub fn heal(&self) {
        self.set(Faults::default());
    }

    /// How many requests have arrived.
    pub fn requests(&self) -> u64 {
        self.state.lock().requests
    }

    fn draw(&self, access: Access, path: &str) -> Fate {
        let State { faults, random, requests } = &mut *self.state.lock();
        *requests += 1;
        if faults.writes_only && access == Access::Read || !path.starts_with(&faults.prefix) {
            return Fate::default();
        }
        Fate {
            delays: [(); 2].map(|()| faults.max_delay.mul_f64(random.f64())),
            fails_before: random.f64() < faults.fail_before,
            fails_after: random.f64() < faults.fail_after,
            lands_after: (random.f64() < faults.land_late).then(|| Duration::from_millis(random.u64(1..=1000))),
        }
    }
}

impl Fate {
    async fn apply<T>(self, request: impl Future<Output = Result<T>>) -> Result<T> {
        pause(self.delays[0]).await;
        if self.fails_before {
            return Err(injected());
        }
        let result = request.await;
        pause(self.delays[1]).await;
        if self.fails_after { Err(injected()) } else { result }
    }
}

async fn pause(delay: Duration) {
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
}

fn injected() -> Error {
    Error::Generic { store: "faulty", source: "injected fault".into() }
}

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(&self, location: &Path, payload: PutPayload, mut options: PutOptions) -> Result<PutResult> {
        let is_ignored = match options.mode {
            PutMode::Create => self.state.lock().faults.ignore_create_condition,
            PutMode::Update(_) => self.state.lock().faults.ignore_swap_condition,
            PutMode::Overwrite => false,
        };
        if is_ignored {
            options.mode = PutMode::Overwrite;
        }
        let fate = self.draw(Access::Write, location.as_ref());
        let (inner, location) = (self.inner.clone(), location.clone());
        let put = async move { inner.put_opts(&location, payload, options).await };
        let Some(delay) = fate.lands_after else { return fate.apply(put).await };
        tokio::spawn(async move {
            pause(delay).await;
            put.await
        });
        Err(injected())
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        let inner = self.draw(Access::Write, path.as_ref()).apply(self.inner.put_multipart_opts(path, options)).await?;
        Ok(Box::new(FaultyUpload { store: self.clone(), path: path.clone(), inner }))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.draw(Access::Read, location.as_ref()).apply(self.inner.get_opts(location, options)).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let delete = move |location: Path| {
            let (fate, inner) = (store.draw(Access::Write, location.as_ref()), store.inner.clone());
            fate.apply(async move { inner.delete(&location).await.map(|()| location) })
        };
        locations.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let fate = self.draw(Access::Read, prefix.map_or("", Path::as_ref));
        let (inner, prefix) = (self.inner.clone(), prefix.cloned());
        stream::once(fate.apply(async move { Ok(inner.list(prefix.as_ref())) })).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.draw(Access::Read, prefix.map_or("", Path::as_ref)).apply(self.inner.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.draw(Access::Write, to.as_ref()).apply(self.inner.copy_opts(from, to, options)).await
    }
}

impl fmt::Display for FaultyStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "FaultyStore({})", self.inner)
    }
}

#[derive(Debug)]
struct FaultyUpload {
    store: FaultyStore,
    path: Path,
    inner: Box<dyn MultipartUpload>,
}

#[async_trait]
impl MultipartUpload for FaultyUpload {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        Box::pin(self.store.draw(Access::Write, self.path.as_ref()).apply(self.inner.put_part(part)))
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.store.draw(Access::Write, self.path.as_ref()).apply(self.inner.complete()).await
    }

    async fn abort(&mut self) -> Result<()> {
        self.store.draw(Access::Write, self.path.as_ref()).apply(self.inner.abort()).await
    }
}
