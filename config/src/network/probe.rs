//! Whether a proxy answers. Nothing is sent but one `CONNECT`, and that only where a `probe_target` is set.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::{Fault, Network, Proxy};
use crate::ConfigError;

const DEADLINE: Duration = Duration::from_secs(5);

impl Network {
    /// Blocks for at most five seconds. A direct network passes.
    pub fn probe(&self) -> Result<(), ConfigError> {
        let Some(proxy) = &self.proxy else { return Ok(()) };
        // On a thread of its own, since looking up a name has no deadline.
        let ((sender, answer), copy) = (mpsc::channel(), proxy.clone());
        let status = thread::Builder::new()
            .spawn(move || sender.send(status(&copy)))
            .and_then(|_| answer.recv_timeout(DEADLINE).unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())));
        let which = format!("the proxy {} of the network {}", proxy.endpoint, self.name);
        let target = proxy.probe_target.as_deref().unwrap_or_default();
        match status {
            Ok(None | Some(200..300)) => Ok(()),
            Ok(Some(407)) => Err(Fault::AuthFailed.error(
                format!("{which} asks for a login (status 407)"),
                "run a proxy on this machine that holds the login, and name that one",
            )),
            Ok(Some(status)) => Err(Fault::Unreachable.error(
                format!("{which} cannot reach {target} (status {status})"),
                "check the proxy's own connection, and `probe_target` in network.toml",
            )),
            Err(cause) => Err(Fault::Unreachable.error(
                format!("cannot reach {which}: {cause}"),
                "start the proxy, then try `keeper network check`; nothing falls back to a direct connection",
            )),
        }
    }
}

/// The status of the answer to `CONNECT`, if there is a target to ask for.
fn status(proxy: &Proxy) -> io::Result<Option<u16>> {
    let mut stream = Err(io::Error::other("its name has no address"));
    for address in proxy.endpoint.trim_start_matches("http://").to_socket_addrs()? {
        stream = stream.or_else(|_| TcpStream::connect_timeout(&address, DEADLINE));
    }
    let mut stream = stream?;
    let Some(target) = &proxy.probe_target else { return Ok(None) };
    // Later than the caller's, so that a silent proxy is reported as one and this thread still ends.
    stream.set_read_timeout(Some(2 * DEADLINE))?;
    stream.write_all(format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n").as_bytes())?;
    let mut line = Vec::new();
    BufReader::new(stream.take(256)).read_until(b'\n', &mut line)?;
    let line = String::from_utf8_lossy(&line);
    let status = line.strip_prefix("HTTP/").and_then(|rest| rest.split_whitespace().nth(1)?.parse().ok());
    status.map(Some).ok_or_else(|| io::Error::other("it does not answer as an HTTP proxy"))
}
