//! Where Redis is: one server, a cluster or a set of sentinels.

use std::{net::IpAddr, str::FromStr};

use percent_encoding::percent_decode_str;
use secrecy::SecretString;

use super::{PEM, Settings, certificates};
use crate::error::Result;

/// A parsed `REDIS_URL`.
#[derive(Clone, Debug)]
pub(crate) struct RedisTarget {
    pub topology: Topology,
    pub nodes: Vec<(String, u16)>,
    pub tls: bool,
    /// PEM certificates that replace the system's, for a server with a private CA.
    pub ca: Option<Vec<u8>>,
    pub username: Option<String>,
    pub password: Option<SecretString>,
    pub database: u8,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Topology {
    Single,
    Cluster,
    Sentinel { master: String },
}

impl RedisTarget {
    pub(super) fn new(settings: &Settings) -> Result<Self> {
        let url = settings.get("REDIS_URL", "redis://127.0.0.1:6379");
        let host = settings.get("REDIS_HOST", "127.0.0.1");
        let mut target: Self = if url.text.is_none() && host.text.is_some() {
            let port: u16 = settings.get("REDIS_PORT", "6379").or_example().required()?;
            let name =
                host.parse_with(|name| name.parse::<IpAddr>().map(ip_host).or_else(|_| url::Host::parse(name)))?;
            format!("redis://{}:{port}", name.ok_or_else(|| host.missing())?)
                .parse()
                .map_err(|cause| host.wrong(cause))?
        } else {
            url.required()?
        };
        if let Some(password) = settings.text("REDIS_PASSWORD") {
            target.password = Some(password.into());
        }
        target.ca = certificates(settings.get("REDIS_CA_FILE", "ca.pem"), settings.get("REDIS_CA_PEM", PEM))?;
        if target.ca.is_some() && !target.tls {
            return Err(settings
                .get("REDIS_URL", "rediss://redis.internal:6379")
                .wrong("with a CA it must use rediss://"));
        }
        Ok(target)
    }
}

/// The `url` crate takes one host, and no `/`, `?` or `#` in a password. No error quotes the text, which holds one.
impl FromStr for RedisTarget {
    type Err = &'static str;

    fn from_str(url: &str) -> Result<Self, Self::Err> {
        const SCHEMES: &str = "it must start with redis://, redis+cluster:// or redis+sentinel://, or rediss for TLS";
        let (scheme, rest) = url.split_once("://").ok_or(SCHEMES)?;
        let (protocol, topology) = scheme.split_once('+').unwrap_or((scheme, ""));
        let tls = match protocol {
            "redis" | "valkey" => false,
            "rediss" | "valkeys" => true,
            _ => return Err(SCHEMES),
        };
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (username, password) = login.split_once(':').unwrap_or(("", login));
        if rest.contains(['?', '#']) {
            return Err("it takes no ?options");
        }
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (topology, default_port, database) = match (topology, path.split_once('/').unwrap_or((path, ""))) {
            ("", _) if hosts.contains(',') => return Err("several hosts need redis+cluster:// or redis+sentinel://"),
            ("", _) => (Topology::Single, 6379, path),
            ("cluster", ("" | "0", "")) => (Topology::Cluster, 6379, ""),
            ("cluster", _) => return Err("a cluster has only database 0"),
            ("sentinel", ("", _)) => return Err("sentinels need the master's name, as in redis+sentinel://a,b/master"),
            ("sentinel", (master, database)) => (Topology::Sentinel { master: master.into() }, 26379, database),
            _ => return Err(SCHEMES),
        };
        Ok(Self {
            topology,
            nodes: hosts.split(',').map(|node| parse_node(node.trim(), default_port)).collect::<Result<_, _>>()?,
            tls,
            ca: None,
            username: decode(username)?,
            password: decode(password)?.map(Into::into),
            database: if database.is_empty() {
                0
            } else {
                database.parse().map_err(|_| "the database must be 0 to 255")?
            },
        })
    }
}

fn ip_host(address: IpAddr) -> url::Host {
    match address {
        IpAddr::V4(address) => url::Host::Ipv4(address),
        IpAddr::V6(address) => url::Host::Ipv6(address),
    }
}

fn parse_node(node: &str, default_port: u16) -> Result<(String, u16), &'static str> {
    let url = url::Url::parse(&format!("redis://{node}")).map_err(|_| "a host or a port is malformed")?;
    let host = url.host_str().filter(|host| !host.is_empty()).ok_or("the host is missing")?;
    Ok((host.trim_matches(['[', ']']).into(), url.port().unwrap_or(default_port)))
}

fn decode(part: &str) -> Result<Option<String>, &'static str> {
    let text = percent_decode_str(part).decode_utf8().map_err(|_| "write a % in the user or password as %25")?;
    Ok((!text.is_empty()).then(|| text.into_owned()))
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use rand::{RngExt, SeedableRng, rngs::StdRng};
    use secrecy::ExposeSecret;

    use super::*;

    #[test]
    fn every_topology_parses() {
        let target: RedisTarget = "rediss+sentinel://app:pw@a,[::1]:7/main/3".parse().unwrap();
        assert_eq!(target.topology, Topology::Sentinel { master: "main".into() });
        assert_eq!(target.nodes, [("a".into(), 26379), ("::1".into(), 7)]);
        assert_eq!((target.tls, target.username.as_deref(), target.database), (true, Some("app"), 3));
        assert_eq!(
            "redis+cluster://a:1,b".parse::<RedisTarget>().unwrap().nodes,
            [("a".into(), 1), ("b".into(), 6379)]
        );
        for wrong in ["localhost:6379", "http://a", "redis://", "redis://a,b", "redis://a/x", "redis+sentinel://a"] {
            assert!(wrong.parse::<RedisTarget>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn any_password_works_encoded_and_works_as_typed_unless_it_has_a_percent_sign() {
        let mut random = StdRng::seed_from_u64(2);
        for _ in 0..2000 {
            let password: String = (0..random.random_range(1..20)).map(|_| random.random_range(' '..='~')).collect();
            let encoded = utf8_percent_encode(&password, NON_ALPHANUMERIC).to_string();
            for spelling in [&encoded, &password.replace('%', "%25")] {
                let target: RedisTarget = format!("redis://user:{spelling}@host:1/2").parse().unwrap();
                assert_eq!(target.password.unwrap().expose_secret(), password);
                assert_eq!((target.nodes, target.database), (vec![("host".into(), 1)], 2));
            }
        }
    }
}
