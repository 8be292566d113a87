//! Reads `network.toml`. Its keys are closed, since a misspelt one would send traffic by another route.

use std::collections::BTreeSet;
use std::net::Ipv6Addr;

use super::{Network, Networks, Proxy, SCHEMA};
use crate::ConfigError;
use crate::document::{Document, Field};

const LOOPBACK: [&str; 3] = ["127.0.0.1", "::1", "localhost"];
const KEYS: [&str; 6] = ["kind", "endpoint", "bypass_hosts", "probe_target", "sensitive_egress", "children"];

pub(super) fn networks(document: &Document) -> Result<Networks, ConfigError> {
    let tables = document.fields().filter(|top| top.key == "networks").flat_map(|top| top.inner());
    let names: Vec<String> = tables.map(|table| table.key.to_ascii_lowercase()).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let mut networks = Networks::default();
    for top in document.fields() {
        match top.key {
            "schema" => drop(top.choice(&[SCHEMA])?),
            "default" => networks.default = Some(reference(&top, top.text("\"office\"")?, &names)?),
            "networks" => {
                for table in top.table("[networks.office]")? {
                    let network = network(&table, &names)?;
                    if networks.all.iter().any(|other| other.name == network.name) {
                        return Err(table.error("it differs from another only in case", "rename one of them"));
                    }
                    networks.all.push(network);
                }
            }
            "bindings" => {
                for table in top.table("[bindings.profiles]")? {
                    if table.key != "profiles" {
                        return Err(table.unknown(&["profiles"]));
                    }
                    for field in table.table("[bindings.profiles]")? {
                        let network = reference(&field, field.text("\"office\"")?, &names)?;
                        networks.by_profile.insert(field.key.to_ascii_lowercase(), network);
                    }
                }
            }
            _ => return Err(top.unknown(&["schema", "default", "networks", "bindings"])),
        }
    }
    Ok(networks)
}

fn reference(field: &Field<'_>, name: &str, names: &[&str]) -> Result<String, ConfigError> {
    let name = name.trim().to_ascii_lowercase();
    if names.contains(&&*name) {
        return Ok(name);
    }
    Err(field.error("network_profile_unknown: this file has no such network", super::suggest_among(&name, names)))
}

fn network(table: &Field<'_>, names: &[&str]) -> Result<Network, ConfigError> {
    let name = table.key.to_ascii_lowercase();
    if name.len() > 63 || !name.starts_with(|first: char| first.is_ascii_alphanumeric()) || !is_host_name(&name) {
        let hint = "use up to 63 letters, digits, `.`, `_` and `-`, starting with a letter or digit";
        return Err(table.error("this cannot be a network's name", hint));
    }
    let (mut kind, mut address, mut bypass, mut probe_target) = (None, None, None, None);
    let (mut sensitive_egress, mut children) = (false, BTreeSet::new());
    for field in table.table("[networks.office]")? {
        match field.key {
            "kind" => kind = Some(field.choice(&[super::PROXY, super::DIRECT, "filtering-gateway"])?),
            "endpoint" => address = Some(endpoint(&field)?),
            "bypass_hosts" => bypass = Some(bypass_hosts(&field)?),
            "probe_target" => {
                let target = host_and_port(field.text("\"example.com:443\"")?);
                probe_target = Some(target.ok_or_else(|| field.mistyped("\"example.com:443\""))?);
            }
            "sensitive_egress" => sensitive_egress = field.item.as_bool().ok_or_else(|| field.mistyped("true"))?,
            "children" => {
                let listed = field.texts("[\"office\"]")?.into_iter();
                children = listed.map(|name| reference(&field, name, names)).collect::<Result<_, _>>()?;
            }
            _ => return Err(field.unknown(&KEYS)),
        }
    }
    let proxy = match (kind, address) {
        (Some(super::PROXY), Some(endpoint)) => {
            let bypass_hosts = bypass.unwrap_or_else(|| LOOPBACK.map(String::from).into());
            Some(Proxy { endpoint, bypass_hosts, probe_target })
        }
        (Some(super::PROXY), None) => {
            return Err(table.error("it has no `endpoint`", "add endpoint = \"http://127.0.0.1:3128\""));
        }
        (Some(super::DIRECT), None) if bypass.is_none() && probe_target.is_none() => None,
        (Some(super::DIRECT), _) => {
            let problem = "a direct network has no `endpoint`, `bypass_hosts` or `probe_target`";
            return Err(table.error(problem, "remove them, or change its `kind`"));
        }
        (Some(_), _) => return Err(table.error("network_scope_unsupported: this Apiary lacks its kind", KINDS)),
        (None, _) => return Err(table.error("it has no `kind`", KINDS)),
    };
    Ok(Network { name, proxy, sensitive_egress, children })
}

const KINDS: &str = "write kind = \"external-http-proxy\" or \"direct\"";

fn endpoint(field: &Field<'_>) -> Result<String, ConfigError> {
    const EXAMPLE: &str = "\"http://127.0.0.1:3128\"";
    let url = field.text(EXAMPLE)?.to_ascii_lowercase();
    if url.contains('@') {
        let hint = "run a proxy on this machine that holds the login, and name that one";
        return Err(field.error("it has a user or password, and the file must hold no secret", hint));
    }
    let address = url.strip_prefix("http://").and_then(|rest| host_and_port(rest.strip_suffix('/').unwrap_or(rest)));
    let wrong =
        || field.error("it must be http://, a host and a port, and no more", format!("write it like {EXAMPLE}"));
    Ok(format!("http://{}", address.ok_or_else(wrong)?))
}

fn host_and_port(text: &str) -> Option<String> {
    let (host, port) = text.rsplit_once(':')?;
    let port = port.parse::<u16>().ok().filter(|port| *port != 0)?;
    let is_ipv6 = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')?.parse::<Ipv6Addr>().ok()).is_some();
    (is_ipv6 || is_host_name(host)).then(|| format!("{}:{port}", host.to_ascii_lowercase()))
}

fn is_host_name(host: &str) -> bool {
    (1..=253).contains(&host.len()) && host.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

fn bypass_hosts(field: &Field<'_>) -> Result<BTreeSet<String>, ConfigError> {
    const EXAMPLE: &str = "[\"127.0.0.1\", \"::1\", \"localhost\"]";
    let hosts: BTreeSet<_> = field.texts(EXAMPLE)?.iter().map(|host| host.trim().to_ascii_lowercase()).collect();
    // The marks of addresses, ports and ranges are allowed too.
    if !hosts.iter().all(|host| is_host_name(&host.replace([':', '/', '[', ']'], "-"))) {
        return Err(
            field.error("each must be one host, and `*` is not allowed", "write a domain like \".example.com\"")
        );
    }
    match LOOPBACK.iter().find(|host| !hosts.contains(**host)) {
        Some(host) => Err(field.error(format!("it lacks {host}"), format!("begin it with {EXAMPLE}"))),
        None => Ok(hosts),
    }
}
