//! As much of HTTP/1.1 as the runner and the probes use.

use std::io::{self, BufRead, BufWriter, ErrorKind, Read, Write};

const HEAD_LIMIT: u64 = 16 * 1024;

pub struct Request {
    pub method: String,
    pub path: String,
    pub body: Vec<u8>,
}

fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why.into())
}

/// `InvalidData` is a request to refuse. Any other error is the end of the connection.
pub fn read(reader: &mut impl BufRead, limit: usize) -> io::Result<Request> {
    let mut head = reader.by_ref().take(HEAD_LIMIT);
    let mut line = || {
        let mut line = String::new();
        head.read_line(&mut line)?;
        match line.strip_suffix('\n') {
            Some(line) => Ok(line.trim_end().to_owned()),
            None if head.limit() == 0 => Err(invalid("the request's head is too long")),
            None => Err(ErrorKind::UnexpectedEof.into()),
        }
    };
    let first = line()?;
    let mut words = first.split(' ').map(String::from);
    let (method, path) = words.next().zip(words.next()).ok_or_else(|| invalid("this is not HTTP"))?;
    let mut length = 0;
    while let Some((name, value)) = line()?.split_once(':') {
        if name.eq_ignore_ascii_case("content-length") {
            length = value.trim().parse().map_err(|_| invalid("content-length is not a number"))?;
        } else if name.eq_ignore_ascii_case("transfer-encoding") {
            return Err(invalid("a body needs a content-length"));
        }
    }
    if length > limit {
        return Err(invalid(format!("the input has {length} bytes, and the limit is {limit}")));
    }
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    Ok(Request { method, path, body })
}

pub fn write(stream: impl Write, status: &str, headers: &[(&str, String)], body: &[&[u8]]) -> io::Result<()> {
    let mut stream = BufWriter::new(stream);
    let length: usize = body.iter().map(|part| part.len()).sum();
    write!(stream, "HTTP/1.1 {status}\r\ncontent-length: {length}\r\n")?;
    for (name, value) in headers {
        write!(stream, "{name}: {}\r\n", value.replace(|c: char| !c.is_ascii_graphic(), " "))?;
    }
    stream.write_all(b"\r\n")?;
    body.iter().try_for_each(|part| stream.write_all(part))?;
    stream.flush()
}
