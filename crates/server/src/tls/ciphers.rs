//! `tls-protocols`, `tls-ciphers` and `tls-ciphersuites`, which are written for OpenSSL.
//!
//! Invariant: nothing is allowed that OpenSSL would not allow under the same settings. What they
//! allow and levee lacks is left out, and it is an error if that leaves nothing.

use std::sync::LazyLock;

use levee_config::Config;
use rustls::crypto::CipherSuiteCommon;
use rustls::crypto::aws_lc_rs::cipher_suite as suites;
use rustls::version::{TLS12, TLS13};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion, Tls12CipherSuite};

use super::error::TlsError;

/// TLS 1.2 cannot change its keys, so rustls closes a connection after 2^24 records, which a busy
/// one sends within the hour. OpenSSL has no limit. At this one, were every record full, the odds
/// of telling AES-GCM's output from noise would be 2^-37.
const MAX_TLS12_RECORDS: u64 = 1 << 36;

type Version = &'static SupportedProtocolVersion;

static TLS13_SUITES: [(&str, &SupportedCipherSuite); 3] = [
    ("TLS_AES_256_GCM_SHA384", &suites::TLS13_AES_256_GCM_SHA384),
    ("TLS_CHACHA20_POLY1305_SHA256", &suites::TLS13_CHACHA20_POLY1305_SHA256),
    ("TLS_AES_128_GCM_SHA256", &suites::TLS13_AES_128_GCM_SHA256),
];

/// In OpenSSL's order.
static TLS12_CIPHERS: LazyLock<[Cipher; 6]> = LazyLock::new(|| {
    [
        ("ECDHE-ECDSA-AES256-GCM-SHA384", suites::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
        ("ECDHE-RSA-AES256-GCM-SHA384", suites::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384),
        ("ECDHE-ECDSA-CHACHA20-POLY1305", suites::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
        ("ECDHE-RSA-CHACHA20-POLY1305", suites::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256),
        ("ECDHE-ECDSA-AES128-GCM-SHA256", suites::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
        ("ECDHE-RSA-AES128-GCM-SHA256", suites::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256),
    ]
    .map(|(name, suite)| Cipher::new(name, suite))
});

struct Cipher {
    name: &'static str,
    suite: Tls12CipherSuite,
}

impl Cipher {
    fn new(name: &'static str, suite: SupportedCipherSuite) -> Self {
        let SupportedCipherSuite::Tls12(suite) = suite else { unreachable!("{name} is TLS 1.2") };
        let confidentiality_limit = suite.common.confidentiality_limit.max(MAX_TLS12_RECORDS);
        let common = CipherSuiteCommon { confidentiality_limit, ..suite.common };
        Self { name, suite: Tls12CipherSuite { common, ..*suite } }
    }

    /// Whether it is in every one of the `+`-separated `groups`.
    fn matches(&self, groups: &str) -> bool {
        groups.split('+').all(|group| match group {
            "ALL" | "DEFAULT" | "HIGH" | "TLSv1.2" => true,
            "ECDH" | "ECDHE" | "EECDH" | "kECDHE" | "kEECDH" => true,
            // `RSA` alone is a key exchange, and `SHA256` a MAC, and none of these has either.
            "aRSA" => self.name.contains("RSA"),
            "aECDSA" | "ECDSA" => self.name.contains("ECDSA"),
            "AESGCM" | "FIPS" => self.name.contains("GCM"),
            "AES" | "AES128" | "AES256" | "CHACHA20" => self.name.contains(group),
            _ => group == self.name || Some(group) == self.suite.common.suite.as_str(),
        })
    }
}

/// The versions that the settings allow, and the suites in order of preference.
pub(super) fn allowed(
    settings: &Config,
) -> Result<(Vec<Version>, Vec<SupportedCipherSuite>), TlsError> {
    let (versions, mut suites) = (versions(&settings.tls_protocols)?, Vec::new());
    if versions.contains(&&TLS13) {
        suites.extend(tls13_suites(&settings.tls_ciphersuites)?);
    }
    if versions.contains(&&TLS12) {
        let ciphers = tls12_ciphers(&settings.tls_ciphers)?;
        suites.extend(ciphers.iter().map(|cipher| SupportedCipherSuite::Tls12(&cipher.suite)));
    }
    Ok((versions, suites))
}

fn versions(list: &str) -> Result<Vec<Version>, TlsError> {
    let mut versions = Vec::new();
    for name in or_default(list, "TLSv1.2 TLSv1.3").split_whitespace() {
        match name.to_ascii_lowercase().as_str() {
            "tlsv1" | "tlsv1.1" => {}
            "tlsv1.2" => versions.push(&TLS12),
            "tlsv1.3" => versions.push(&TLS13),
            _ => return Err(TlsError::UnknownProtocol(name.to_owned())),
        }
    }
    at_least_one(versions, "tls-protocols", ["TLSv1.2", "TLSv1.3"])
}

fn tls13_suites(list: &str) -> Result<Vec<SupportedCipherSuite>, TlsError> {
    let names = TLS13_SUITES.map(|(name, _)| name);
    let find = |name: &str| TLS13_SUITES.iter().find(|it| it.0.eq_ignore_ascii_case(name.trim()));
    let all = names.join(":");
    let suites = or_default(list, &all).split(':').filter_map(find).map(|&(_, suite)| *suite);
    at_least_one(suites.collect(), "tls-ciphersuites", names)
}

/// Follows the rules of `openssl ciphers`.
fn tls12_ciphers(list: &str) -> Result<Vec<&'static Cipher>, TlsError> {
    let (mut chosen, mut spare) = (Vec::new(), Vec::from_iter(&*TLS12_CIPHERS));
    // `!` and `@` begin a rule even with no separator before them.
    let list = or_default(list, "ALL").replace('!', ":!").replace('@', ":@");
    for rule in list.split([':', ',', ';', ' ']) {
        let groups = rule.strip_prefix(['!', '-', '+']).unwrap_or(rule);
        let take = |ciphers: &mut Vec<&'static Cipher>| -> Vec<_> {
            ciphers.extract_if(.., |cipher| cipher.matches(groups)).collect()
        };
        match rule.chars().next() {
            Some('!') => drop((take(&mut chosen), take(&mut spare))),
            Some('-') => drop(spare.splice(..0, take(&mut chosen))),
            Some('+') => {
                let moved = take(&mut chosen);
                chosen.extend(moved);
            }
            _ if rule == "@STRENGTH" => chosen.sort_by_key(|cipher| cipher.matches("AES128")),
            // Nothing that levee has is below level 2. Higher levels restrict keys too.
            _ if matches!(rule, "@SECLEVEL=0" | "@SECLEVEL=1" | "@SECLEVEL=2") => {}
            _ if rule.starts_with('@') || rule.starts_with("SUITEB") => {
                return Err(TlsError::Unenforceable(rule.to_owned()));
            }
            _ => chosen.extend(take(&mut spare)),
        }
    }
    at_least_one(chosen, "tls-ciphers", TLS12_CIPHERS.iter().map(|cipher| cipher.name))
}

fn or_default<'a>(list: &'a str, default: &'a str) -> &'a str {
    if list.is_empty() { default } else { list }
}

fn at_least_one<T>(
    allowed: Vec<T>,
    setting: &'static str,
    available: impl IntoIterator<Item = &'static str>,
) -> Result<Vec<T>, TlsError> {
    if allowed.is_empty() {
        return Err(TlsError::NothingAllowed { setting, available: Vec::from_iter(available) });
    }
    Ok(allowed)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    const OPENSSL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.tools/redis/bin/openssl");

    #[test]
    fn a_list_of_ciphers_means_what_it_does_to_openssl() {
        let groups = "ALL HIGH MEDIUM TLSv1.2 TLSv1.0 ECDH ECDHE kECDHE EECDH DHE RSA aRSA kRSA \
                      ECDSA aECDSA AES AESGCM AES128 AES256 CHACHA20 SHA256 SHA384 aNULL FIPS \
                      COMPLEMENTOFDEFAULT ECDHE+AESGCM aRSA+AES256 ECDHE-RSA-AES128-GCM-SHA256";
        let groups: Vec<_> = groups.split_whitespace().collect();
        let mut lists: Vec<_> = groups.iter().map(|group| format!("ALL:!{group}")).collect();
        lists.extend(groups.iter().map(|group| format!("CHACHA20,{group}")));
        lists.extend(
            [
                "DEFAULT:!MEDIUM",
                "HIGH:!aNULL!AES128",
                "AES128:ALL:@STRENGTH",
                "AES128:ALL:+aRSA",
                "ALL:-AES128:-CHACHA20:aRSA",
                "!AES256:AES256 AES128@SECLEVEL=1",
            ]
            .map(String::from),
        );
        for list in lists {
            let output = Command::new(OPENSSL).args(["ciphers", &list]).output().unwrap().stdout;
            let theirs = str::from_utf8(&output).unwrap().trim().split(':');
            let theirs = theirs.filter(|name| TLS12_CIPHERS.iter().any(|it| it.name == *name));
            let ours = tls12_ciphers(&list).unwrap_or_default().into_iter().map(|it| it.name);
            assert_eq!(Vec::from_iter(ours), Vec::from_iter(theirs), "{list}");
        }
    }
}
