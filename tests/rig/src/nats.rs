//! Real NATS servers with JetStream: one alone, or three whose routes a test can cut.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use apiary_os::{Process, Signal};
use scripted_model::tools;
use serde_json::Value;
use tempfile::TempDir;

use crate::eventually;

/// Debian 12's server, and Debian 13's.
pub const SERVERS: [&str; 2] = ["nats-server", "nats-server-newer"];

/// How often a cluster is started from nothing, and how long each has. A second election can take nine seconds.
const FOUNDINGS: usize = 6;
const TO_FORM: Duration = Duration::from_secs(25);

/// A port on a loopback address that no other test has, so it stays free while its server is down.
fn free_address() -> SocketAddr {
    static NEXT: AtomicU8 = AtomicU8::new(2);
    let [_, _, high, low] = std::process::id().to_be_bytes();
    TcpListener::bind((Ipv4Addr::new(127, high, low, NEXT.fetch_add(1, Relaxed)), 0)).unwrap().local_addr().unwrap()
}

pub struct Nats {
    pub address: SocketAddr,
    program: PathBuf,
    folder: TempDir,
    child: Option<Child>,
}

impl Nats {
    /// `program` is one of [`SERVERS`].
    pub fn start(program: &str) -> Self {
        Self::with(program, |_| String::new())
    }

    /// `more` gives further configuration, for the address at which it will listen.
    pub fn with(program: &str, more: impl FnOnce(SocketAddr) -> String) -> Self {
        let address = free_address();
        Self::at(program, address, &more(address))
    }

    pub fn at(program: &str, address: SocketAddr, more: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = folder.path().join("store");
        let config = format!("listen: \"{address}\"\njetstream {{ store_dir: {store:?} }}\n{more}\n");
        fs::write(folder.path().join("conf"), config).unwrap();
        let mut server = Self { address, program: tools::program(program), folder, child: None };
        server.restart();
        server
    }

    pub fn url(&self) -> String {
        format!("nats://{}", self.address)
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }

    /// Ends it in order, so that its cluster knows at once.
    pub fn stop(&mut self) {
        let mut child = self.child.take().unwrap();
        Process::of(child.id()).unwrap().signal(Signal::INT).unwrap();
        child.wait().unwrap();
    }

    /// Where it keeps its streams, and the logs by which it replicates them.
    pub fn store(&self) -> PathBuf {
        self.folder.path().join("store")
    }

    /// Kills it, and loses all that it stored.
    pub fn wipe(&mut self) {
        self.kill();
        fs::remove_dir_all(self.store()).unwrap();
    }

    /// Starts it at the same address, with what it had stored.
    pub fn restart(&mut self) {
        self.kill();
        let log = File::create(self.folder.path().join("log")).unwrap();
        let mut command = Command::new(&self.program);
        command.arg("-c").arg(self.folder.path().join("conf")).env_clear().stdin(Stdio::null()).stderr(log);
        self.child = Some(command.spawn().unwrap());
        eventually("nats-server", || {
            let ended = self.child.as_mut()?.try_wait().unwrap();
            assert!(ended.is_none(), "nats-server ended: {}", self.log());
            self.log().contains("Server is ready").then_some(())
        });
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    /// One request, such as to `$JS.API.STREAM.LIST`. `None` if no JSON comes back soon.
    pub fn request(&self, subject: &str, body: &str) -> Option<Value> {
        let mut socket = TcpStream::connect(self.address).ok()?;
        socket.set_read_timeout(Some(Duration::from_secs(1))).ok()?;
        let (inbox, size) = (format!("reply.{}", socket.local_addr().ok()?.port()), body.len());
        write!(socket, "CONNECT {{}}\r\nSUB {inbox} 1\r\nPUB {subject} {inbox} {size}\r\n{body}\r\n").ok()?;
        let mut lines = BufReader::new(socket).lines().map_while(Result::ok);
        lines.find(|line| line.starts_with("MSG "))?;
        serde_json::from_str(&lines.next()?).ok()
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = self.log();
            let last = Vec::from_iter(log.lines().rev().take(15));
            eprintln!("--- nats-server at {}, newest first\n{}", self.address, last.join("\n"));
        }
        self.kill();
    }
}

/// The open connections of one route. `None` while it is cut.
type Wires = Mutex<Option<Vec<TcpStream>>>;

/// A relay from one server to another's cluster port.
struct Route {
    ends: [usize; 2],
    address: SocketAddr,
    wires: Arc<Wires>,
}

impl Route {
    fn to(target: SocketAddr, ends: [usize; 2]) -> Self {
        // Not at the target's address, where it could be given the port that the target has yet to bind.
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let route = Self { ends, address: listener.local_addr().unwrap(), wires: Arc::new(Some(Vec::new()).into()) };
        let wires = Arc::downgrade(&route.wires);
        thread::spawn(move || relay(&listener, target, &wires));
        route
    }

    fn cut(&self) {
        self.wires.lock().unwrap().take().into_iter().flatten().for_each(|wire| _ = wire.shutdown(Shutdown::Both));
    }
}

fn relay(listener: &TcpListener, target: SocketAddr, wires: &Weak<Wires>) {
    for near in listener.incoming().flatten() {
        let Some(wires) = wires.upgrade() else { return };
        let mut wires = wires.lock().unwrap();
        let Some((wires, far)) = wires.as_mut().and_then(|wires| Some((wires, TcpStream::connect(target).ok()?)))
        else {
            continue;
        };
        for (from, to) in [(&near, &far), (&far, &near)] {
            let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
            let _ = to.set_nodelay(true);
            thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
        }
        wires.extend([near, far]);
    }
}

/// Three servers. They tell clients nothing of each other, so a client stays with those that it was given.
pub struct Cluster {
    pub servers: Vec<Nats>,
    routes: Vec<Route>,
}

impl Cluster {
    /// Returns once the servers have a leader.
    pub fn start(program: &str) -> Self {
        Self::listening(program, |_| free_address())
    }

    /// As [`start`](Self::start), for clients on other machines, in a network of the test's own.
    pub fn at(program: &str, host: Ipv4Addr) -> Self {
        Self::listening(program, |n| (host, 4222 + n as u16).into())
    }

    fn listening(program: &str, address: impl Fn(usize) -> SocketAddr) -> Self {
        let ports = [(); 3].map(|()| free_address());
        // Servers also dial the address that a peer advertises, which would go round a cut.
        let nowhere = free_address();
        // So each dials only the next. Two that dial each other drop half their connections as duplicates, and from 2.10
        // on may look for the missing ones at the advertised address alone.
        let routes = Vec::from_iter((0..3).map(|n| Route::to(ports[(n + 1) % 3], [n, (n + 1) % 3])));
        let server = |n: usize| {
            let (listen, next) = (ports[n], routes[n].address);
            let more = format!(
                "server_name: s{n}\ncluster {{\nname: trial\nlisten: \"{listen}\"\nadvertise: \"{nowhere}\"\n\
                 no_advertise: true\nroutes: [\"nats://{next}\"]\n}}"
            );
            Nats::at(program, address(n), &more)
        };
        let mut cluster = Self { servers: (0..3).map(server).collect(), routes };
        // Under load, the first leader of 2.10.27 is at times chosen by two, and then never takes the third into its group.
        for _ in 0..FOUNDINGS {
            match cluster.place_a_stream() {
                Ok(()) => return cluster,
                Err(answer) => eprintln!("the cluster is founded anew, since it placed no stream: {answer:?}"),
            }
            cluster.servers.iter_mut().for_each(Nats::wipe);
            cluster.servers.iter_mut().for_each(Nats::restart);
        }
        panic!("none of {FOUNDINGS} clusters could place a stream");
    }

    /// On all three, and through each. The error is the last answer.
    fn place_a_stream(&self) -> Result<(), Option<Value>> {
        let began = Instant::now();
        self.servers.iter().try_for_each(|server| {
            eventually("an answer of the cluster", || {
                match server.request("$JS.API.STREAM.CREATE.ready", r#"{"name":"ready","num_replicas":3}"#) {
                    Some(made) if made.get("config").is_some() => Some(Ok(())),
                    answer => (began.elapsed() > TO_FORM).then_some(Err(answer)),
                }
            })
        })
    }

    /// Every server's address, for `--via`.
    pub fn url(&self) -> String {
        self.servers.iter().map(Nats::url).collect::<Vec<_>>().join(",")
    }

    /// Cuts one server off from the other two. Its clients still reach it.
    pub fn isolate(&self, server: usize) {
        self.routes.iter().filter(|route| route.ends.contains(&server)).for_each(Route::cut);
    }

    pub fn heal(&self) {
        for route in &self.routes {
            route.wires.lock().unwrap().get_or_insert_default();
        }
    }

    /// The server that leads a stream with `part` in its name, once there is one.
    pub fn leader(&self, part: &str) -> usize {
        let ask = |server: &Nats| {
            let names = server.request("$JS.API.STREAM.NAMES", "")?;
            let name =
                names["streams"].as_array()?.iter().filter_map(Value::as_str).find(|name| name.contains(part))?;
            let info = server.request(&format!("$JS.API.STREAM.INFO.{name}"), "")?;
            info["cluster"]["leader"].as_str()?.strip_prefix('s')?.parse().ok()
        };
        eventually("a stream's leader", || self.servers.iter().find_map(ask))
    }
}
