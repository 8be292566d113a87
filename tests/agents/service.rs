//! A small service on loopback that takes and gives JSON.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use serde_json::Value;

/// Answers, from a request's bearer token and body, with a status and a body. Gives its URL.
pub(crate) fn serve(answer: impl Fn(&str, Value) -> (u16, Value) + Send + Sync + 'static) -> String {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (stream, answer) in listener.incoming().flatten().zip(std::iter::repeat(answer)) {
            thread::spawn(move || exchange(&stream, &*answer));
        }
    });
    url
}

fn exchange(mut stream: &TcpStream, answer: &dyn Fn(&str, Value) -> (u16, Value)) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        head.iter().find_map(|line| line.split_once(": ").filter(|(key, _)| key.eq_ignore_ascii_case(name))).unzip().1
    };
    let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let token = header("authorization").and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default();
    let (status, body) = answer(token, serde_json::from_slice(&body).unwrap_or_default());
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let head = format!("content-type: application/json\r\ncontent-length: {}\r\nconnection: close", body.len());
    stream.write_all(format!("HTTP/1.1 {status} Status\r\n{head}\r\n\r\n{body}").as_bytes())
}
