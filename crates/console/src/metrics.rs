//! `/metrics`, in the OpenMetrics text format.

mod table;

use std::fmt;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use levee_engine::vitals::{Durations, Kind};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use self::table::{METRICS, Metric, Source};
use crate::App;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::info::Info;
use crate::namespaces::{self, Namespace};
use crate::reply::Reply;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) async fn scrape(
    State(app): State<App>,
    client: Result<Client>,
) -> Result<impl IntoResponse> {
    let mut client = client.map_err(Error::asking_for_password)?;
    let info = Info::ask(&mut client, &["default", "commandstats"]).await?;
    let namespaces = match namespaces::all(&mut client).await {
        // A user that was made for a Redis exporter still gets the rest.
        Err(error) if error.status == StatusCode::FORBIDDEN => Vec::new(),
        namespaces => namespaces?,
    };
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Scrape {
        info,
        namespaces,
        durations: app.history.durations(),
    }));
    let mut body = String::new();
    text::encode(&mut body, &registry).map_err(|error| Error::unavailable(error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], body))
}

#[derive(Debug)]
struct Scrape {
    info: Info,
    namespaces: Vec<Namespace>,
    durations: [Durations; Kind::ALL.len()],
}

impl Collector for Scrape {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        for Metric { name, kind, help, source } in METRICS {
            // The encoder adds it back to each sample.
            let family = name.strip_suffix("_total").unwrap_or(name);
            self.encode_family(source, *kind, out.encode_descriptor(family, help, None, *kind)?)?;
        }
        Ok(())
    }
}

impl Scrape {
    fn encode_family(
        &self,
        source: &Source,
        kind: MetricType,
        mut out: MetricEncoder,
    ) -> fmt::Result {
        let Self { info, namespaces, durations } = self;
        let mut add = |labels: &[(&str, &str)], value: Option<f64>| match (value, kind) {
            (None, _) => Ok(()),
            (Some(value), _) if labels.is_empty() => encode_value(&mut out, kind, value),
            (Some(value), _) => encode_value(&mut out.encode_family(&labels)?, kind, value),
        };
        match *source {
            Source::Version => {
                add(&[("version", info.text("levee_version").unwrap_or_default())], Some(1.0))
            }
            Source::Field(name) => add(&[], info.number(name)),
            Source::Says(name, text) => add(&[], Some((info.text(name) == Some(text)).into())),
            Source::Fields(label, fields) => fields
                .iter()
                .try_for_each(|(value, name)| add(&[(label, value)], info.number(name))),
            Source::Lines { prefix, label, field, per_unit } => (info.numbers(prefix, field))
                .try_for_each(|(name, number)| add(&[(label, name)], Some(number / per_unit))),
            Source::Figure(name) | Source::Option(name) => namespaces.iter().try_for_each(|it| {
                let map = if let Source::Figure(_) = source { &it.stats } else { &it.options };
                add(&[("namespace", &it.name)], number(map.field(name)))
            }),
            Source::Durations => Kind::ALL.into_iter().zip(durations).try_for_each(|(kind, it)| {
                encode_durations(out.encode_family(&[("kind", label_of(kind))])?, it)
            }),
        }
    }
}

fn number(reply: &Reply) -> Option<f64> {
    match reply {
        Reply::Integer(number) => Some(*number as f64),
        reply => str::from_utf8(reply.bytes()).ok()?.parse().ok(),
    }
}

fn label_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Read => "read",
        Kind::Write => "write",
        Kind::Other => "other",
    }
}

fn encode_value(out: &mut MetricEncoder, kind: MetricType, value: f64) -> fmt::Result {
    match kind {
        MetricType::Counter => out.encode_counter::<NoLabelSet, _, f64>(&value, None),
        _ => out.encode_gauge(&value),
    }
}

/// The bounds double from a quarter of a microsecond to four seconds.
fn encode_durations(mut out: MetricEncoder, durations: &Durations) -> fmt::Result {
    let bounds = (8..=32).map(|power| 1_u64 << power);
    let cumulative = bounds.map(|ns| (ns as f64 / 1e9, durations.weight_below(ns)));
    let (mut buckets, mut below) = (Vec::new(), 0);
    for (bound, weight) in cumulative.chain([(f64::INFINITY, durations.weight())]) {
        buckets.push((bound, weight - below));
        below = weight;
    }
    out.encode_histogram::<NoLabelSet>(durations.total_ns as f64 / 1e9, below, &buckets, None)
}
