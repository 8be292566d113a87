//! An HTTP proxy on loopback. It alone knows the host [`HOST`], and it reaches nothing else.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub(crate) const HOST: &str = "model.test";
/// It asks for a login before it connects to this one.
pub(crate) const GUARDED: &str = "guarded.test";

pub(crate) struct Proxy {
    address: SocketAddr,
    sent: Arc<Mutex<Vec<u8>>>,
}

impl Proxy {
    /// `server` is the URL of what [`HOST`] stands for.
    pub(crate) fn to(server: &str) -> Proxy {
        let server: SocketAddr = server.trim_start_matches("http://").parse().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Proxy { address: listener.local_addr().unwrap(), sent: Arc::default() };
        let sent = proxy.sent.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let sent = sent.clone();
                thread::spawn(move || serve(&client, server, &sent));
            }
        });
        proxy
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// All that its clients have sent.
    pub(crate) fn seen(&self) -> String {
        String::from_utf8_lossy(&self.sent.lock().unwrap()).into()
    }
}

/// The address of a proxy that is down. The port stays taken, by a socket that does not listen.
pub(crate) fn down() -> (String, impl Sized) {
    use rustix::net::{AddressFamily, SocketType, bind, getsockname, socket};
    let socket = socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    bind(&socket, &SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    (format!("http://{}", SocketAddr::try_from(getsockname(&socket).unwrap()).unwrap()), socket)
}

fn serve(mut client: &TcpStream, server: SocketAddr, sent: &Mutex<Vec<u8>>) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(client), String::new());
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Ok(());
        }
    }
    sent.lock().unwrap().extend(head.as_bytes());
    let target = head.split(' ').nth(1).unwrap_or_default().trim_start_matches("http://");
    match target.split([':', '/']).next() {
        Some(HOST) => {}
        Some(GUARDED) => return client.write_all(b"HTTP/1.1 407 Log in\r\ncontent-length: 0\r\n\r\n"),
        _ => return client.write_all(b"HTTP/1.1 502 No such host\r\ncontent-length: 0\r\n\r\n"),
    }
    let server = TcpStream::connect(server)?;
    if head.starts_with("CONNECT") {
        client.write_all(b"HTTP/1.1 200 Connected\r\n\r\n")?;
    } else {
        (&server).write_all(head.replacen(&format!("http://{HOST}"), "", 1).as_bytes())?;
    }
    thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut &server, &mut client).and_then(|_| client.shutdown(Shutdown::Both)));
        while let bytes @ [_, ..] = reader.fill_buf().unwrap_or_default() {
            sent.lock().unwrap().extend(bytes);
            let (length, passed) = (bytes.len(), (&server).write_all(bytes));
            reader.consume(length);
            if passed.is_err() {
                break;
            }
        }
        server.shutdown(Shutdown::Write)
    })
}

pub(crate) fn entry(name: &str, url: &str) -> String {
    format!("[networks.{name}]\nkind = \"external-http-proxy\"\nendpoint = \"{url}\"\n")
}
