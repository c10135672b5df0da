//! Requests, encoded for another server or for a log.

use crate::args::Args;

/// One request, being added to a buffer. It is whole once it is dropped.
pub struct RequestWriter<'a> {
    buffer: &'a mut Vec<u8>,
    /// Where the number of arguments goes. There is room for one digit, which is usually enough.
    count_at: usize,
    count: usize,
}

impl<'a> RequestWriter<'a> {
    #[inline]
    pub fn new(buffer: &'a mut Vec<u8>, name: &str) -> Self {
        let count_at = buffer.len() + 1;
        buffer.extend_from_slice(b"*0\r\n");
        let mut writer = Self { buffer, count_at, count: 0 };
        writer.arg(name);
        writer
    }

    #[inline]
    pub fn arg(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        crate::reply::write_header(self.buffer, b'$', bytes.len());
        self.buffer.extend_from_slice(bytes);
        self.buffer.extend_from_slice(b"\r\n");
        self.count += 1;
        self
    }

    #[inline]
    pub fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.arg(itoa::Buffer::new().format(number))
    }

    pub fn args(&mut self, args: Args) -> &mut Self {
        args.iter().fold(self, Self::arg)
    }
}

impl Drop for RequestWriter<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.count < 10 {
            self.buffer[self.count_at] += self.count as u8;
        } else {
            let digits = itoa::Buffer::new().format(self.count).to_owned();
            self.buffer.splice(self.count_at..=self.count_at, digits.bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_counts_its_arguments() {
        let mut buffer = Vec::new();
        RequestWriter::new(&mut buffer, "SET").arg("").number(-10);
        assert_eq!(buffer, b"*3\r\n$3\r\nSET\r\n$0\r\n\r\n$3\r\n-10\r\n");

        buffer.clear();
        (0..10).fold(&mut RequestWriter::new(&mut buffer, "X"), RequestWriter::number);
        assert!(buffer.starts_with(b"*11\r\n$1\r\nX\r\n$1\r\n0\r\n") && buffer.ends_with(b"9\r\n"));
    }
}
