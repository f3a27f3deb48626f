//! Prometheus metrics. No label names a subject, a device or a token.

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    registry: Registry,
    pub calls: Family<Labels<2>, Counter>,
    pub call_seconds: Family<Labels<1>, Histogram, fn() -> Histogram>,
    pub decisions: Family<Labels<2>, Counter>,
    pub samples: Counter,
    pub usable_samples: Counter,
    pub commits: Counter,
    pub connections: Family<Labels<1>, Gauge>,
    pub cache_lookups: Family<Labels<1>, Counter>,
    pub cache_bytes: Gauge,
    pub housekeeping_failures: Family<Labels<1>, Counter>,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("stridegate");
        let r = &mut registry;
        let buckets: fn() -> Histogram = || Histogram::new(exponential_buckets(0.00025, 2.0, 16));
        Self {
            calls: add(r, "calls", "Calls, by method and code", Family::default()),
            call_seconds: add(
                r,
                "call_duration_seconds",
                "Time to a call's response",
                Family::new_with_constructor(buckets),
            ),
            decisions: add(r, "decisions", "Answers of Verify, by decision and reason", Family::default()),
            samples: add(r, "samples", "Samples in stored batches", Counter::default()),
            usable_samples: add(r, "usable_samples", "Samples in batches that held gait", Counter::default()),
            commits: add(r, "ingest_commits", "Commits of groups of batches", Counter::default()),
            connections: add(
                r,
                "database_connections",
                "Connections in the pool, by state",
                Family::default(),
            ),
            cache_lookups: add(
                r,
                "model_cache_lookups",
                "Lookups of a subject's model, by result",
                Family::default(),
            ),
            cache_bytes: add(
                r,
                "model_cache_bytes",
                "Size of the cached models and sketches",
                Gauge::default(),
            ),
            housekeeping_failures: add(
                r,
                "housekeeping_failures",
                "Failed rounds of work that the server does unasked, by chore",
                Family::default(),
            ),
            registry,
        }
    }

    /// In the Prometheus text format, which every version of Prometheus and promtool reads.
    pub fn render(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        encode(&mut text, &self.registry)?;
        // OpenMetrics, which the library writes, describes a counter without its `_total`.
        let counters: Vec<_> =
            text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter")).collect();
        Ok(counters
            .iter()
            .fold(text.clone(), |text, name| text.replace(&format!(" {name} "), &format!(" {name}_total "))))
    }
}
