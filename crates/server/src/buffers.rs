//! Buffers that connections borrow for one turn.
//!
//! An idle connection then holds no memory, and the few buffers in use stay in the cache.

use levee_engine::Session;

use crate::tls::Scratch;

/// The most that one read takes, unless a longer request is known to be arriving.
const INPUT_BYTES: usize = 64 * 1024;

const MIN_OUTPUT_BYTES: usize = 16 * 1024;

/// An output buffer that has grown beyond this is freed after its use.
const MAX_OUTPUT_BYTES: usize = 512 * 1024;

const MAX_SPARES: usize = 64;

#[derive(Default)]
pub(crate) struct Buffers {
    inputs: Vec<Vec<u8>>,
    outputs: Vec<Vec<u8>>,
    pub(crate) scratch: Scratch,
}

impl Buffers {
    #[inline]
    pub(crate) fn lend(&mut self, session: &mut Session) {
        if session.input.capacity() <= INPUT_BYTES / 4 {
            let buffer = self.inputs.pop().unwrap_or_else(|| Vec::with_capacity(INPUT_BYTES));
            session.input.replace_buffer(buffer);
        }
        if !session.output.has_buffer() {
            let buffer = self.outputs.pop().unwrap_or_else(|| Vec::with_capacity(MIN_OUTPUT_BYTES));
            session.output.replace_buffer(buffer);
        }
    }

    /// Takes back the buffers that are empty or nearly so.
    #[inline]
    pub(crate) fn reclaim(&mut self, session: &mut Session) {
        if session.input.is_oversized() {
            let buffer = session.input.replace_buffer(Vec::new());
            if buffer.capacity() == INPUT_BYTES && self.inputs.len() < MAX_SPARES {
                self.inputs.push(buffer);
            }
        }
        if session.output.unsent_bytes() == 0 {
            let buffer = session.output.replace_buffer(Vec::new());
            if (1..=MAX_OUTPUT_BYTES).contains(&buffer.capacity())
                && self.outputs.len() < MAX_SPARES
            {
                self.outputs.push(buffer);
            }
        }
    }
}
