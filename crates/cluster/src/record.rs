//! All that etcd holds of a group.

use levee_config::Address;
use levee_engine::replication::{Member, View};
use serde_json::{Value, json};

const VERSION: u64 = 1;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Record {
    /// It rises with each new primary.
    pub(crate) epoch: u64,
    /// It changes whenever a primary is chosen that may lack acknowledged writes.
    pub(crate) lineage: String,
    pub(crate) primary: Member,
    /// The replicas that have every acknowledged write.
    pub(crate) in_sync: Vec<Member>,
    /// New runs at the addresses of those members, each with how fresh its data is.
    pub(crate) returned: Vec<(Member, i64)>,
}

impl Record {
    /// The first of a lineage.
    pub(crate) fn founded_by(primary: Member, epoch: u64) -> Self {
        let lineage = format!("{}-{epoch}", primary.id);
        Self { epoch, lineage, primary, in_sync: Vec::new(), returned: Vec::new() }
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = &Member> {
        [&self.primary].into_iter().chain(&self.in_sync)
    }

    /// The next epoch's. The other replicas stay in sync.
    pub(crate) fn led_by(&self, primary: &Member) -> Self {
        Self {
            epoch: self.epoch + 1,
            primary: primary.clone(),
            ..self.with_in_sync(self.in_sync.iter().filter(|&it| it != primary).cloned().collect())
        }
    }

    pub(crate) fn with_in_sync(&self, in_sync: Vec<Member>) -> Self {
        Self { in_sync, returned: Vec::new(), ..self.clone() }
    }

    pub(crate) fn view(&self) -> View {
        let (primary, in_sync) = (Some(self.primary.clone()), self.in_sync.clone());
        View { epoch: self.epoch, primary, in_sync, etcd_error: None }
    }

    pub(crate) fn encode(&self) -> String {
        let member =
            |it: &Member| json!({"id": it.id, "host": it.address.host, "port": it.address.port});
        let returned =
            |(it, fresh_ms): &(_, _)| json!({"member": member(it), "fresh_ms": fresh_ms});
        let record = json!({
            "version": VERSION,
            "epoch": self.epoch,
            "lineage": self.lineage,
            "primary": member(&self.primary),
            "in_sync": Value::from_iter(self.in_sync.iter().map(member)),
            "returned": Value::from_iter(self.returned.iter().map(returned)),
        });
        record.to_string()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let word = |it: &Value| Address::parse_host(it.as_str()?.as_bytes()).ok();
        let member = |it: &Value| {
            let (host, port) = (word(&it["host"])?, it["port"].as_u64()?.try_into().ok()?);
            Some(Member { id: word(&it["id"])?, address: Address { host, port } })
        };
        let returned = |it: &Value| Some((member(&it["member"])?, it["fresh_ms"].as_i64()?));
        let record: Value = serde_json::from_slice(bytes).ok()?;
        (record["version"] == VERSION).then_some(Self {
            epoch: record["epoch"].as_u64()?,
            lineage: word(&record["lineage"])?,
            primary: member(&record["primary"])?,
            in_sync: record["in_sync"].as_array()?.iter().map(member).collect::<Option<_>>()?,
            returned: record["returned"].as_array()?.iter().map(returned).collect::<Option<_>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_version_1_reads_whole_and_no_other_does() {
        let text = r#"{"version":1,"epoch":7,"lineage":"a-1","primary":{"id":"a","host":"::1","port":1},
            "in_sync":[{"id":"b","host":"db","port":2}],
            "returned":[{"member":{"id":"c","host":"db","port":2},"fresh_ms":9}]}"#;
        let record = Record::decode(text.as_bytes()).unwrap();
        let parsed = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        assert_eq!(parsed(&record.encode()), parsed(text));
        assert_eq!(Record::decode(text.replace(r#"n":1"#, r#"n":2"#).as_bytes()), None);
    }
}
