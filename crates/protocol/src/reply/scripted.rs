//! The kinds of reply that no command gives, though a script may.

use super::{Reply, Resp};

impl Reply {
    /// An integer of any size, already spelled out. It is one line in either version.
    pub fn big_number(&mut self, digits: &[u8]) {
        match self.resp {
            Resp::Two => {
                let flatten = |&byte| if b"\r\n".contains(&byte) { b' ' } else { byte };
                self.bulk(Vec::from_iter(digits.iter().map(flatten)));
            }
            Resp::Three => self.line(b'(', digits),
        }
    }

    /// Verbatim text in a format whose name is cut or padded to three bytes.
    pub fn verbatim_in(&mut self, format: &[u8], text: &[u8]) {
        self.verbatim(text);
        if self.resp == Resp::Three {
            let start = self.buffer.len() - text.len() - "txt:\r\n".len();
            for (at, byte) in self.buffer[start..start + 3].iter_mut().enumerate() {
                *byte = format.get(at).copied().unwrap_or(b' ');
            }
        }
    }
}
