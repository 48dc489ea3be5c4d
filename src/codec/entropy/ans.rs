//! Tabled asymmetric numeral systems with 256 states and at most 16 symbols.
//!
//! A symbol of frequency f owns f states. Its i-th state, counted from 0, has the key
//! ⌊128 (2i + 1) / f⌋, and states are numbered by rising key, then by symbol. To decode in that
//! state, take x = f + i and the n that brings x·2ⁿ into 256..512: the next state is
//! x·2ⁿ − 256 plus the next n bits. Several states (lanes) share one stream, which opens with their
//! first values, and raw bits may stand between symbols. Bits fill each byte from the lowest.

pub const SYMBOLS: usize = 16;
pub const STATES: usize = 256;
pub const LANES: usize = 3;
const STATE_BITS: u32 = 8;

/// How many states each symbol owns. They sum to [`STATES`].
pub type Frequencies = [u16; SYMBOLS];

/// For each state: the symbol in bits 0..4, n in bits 4..8 and x·2ⁿ − 256 in bits 8..16.
pub type DecodeTable = [u16; STATES];

/// Calls `visit(state, symbol, i)` for the i-th state of every symbol.
fn spread(frequencies: &Frequencies, mut visit: impl FnMut(usize, usize, u32)) {
    let mut keys = Vec::with_capacity(STATES);
    let mut starts = [0; STATES + 1];
    for (symbol, &frequency) in frequencies.iter().enumerate() {
        for i in 0..u32::from(frequency) {
            let key = (128 * (2 * i + 1) / u32::from(frequency)) as usize;
            starts[key + 1] += 1;
            keys.push((key, symbol, i));
        }
    }
    for key in 0..STATES {
        starts[key + 1] += starts[key];
    }
    for (key, symbol, i) in keys {
        visit(starts[key], symbol, i);
        starts[key] += 1;
    }
}

pub fn decode_table(frequencies: &Frequencies) -> DecodeTable {
    let mut table = [0; STATES];
    spread(frequencies, |state, symbol, i| {
        let x = u32::from(frequencies[symbol]) + i;
        let bits = STATE_BITS - x.ilog2();
        table[state] = (((x << bits) - STATES as u32) << 8 | bits << 4 | symbol as u32) as u16;
    });
    table
}

/// The inverse of a [`DecodeTable`].
pub struct EncodeTable {
    frequencies: Frequencies,
    starts: [u16; SYMBOLS],
    states: [u8; STATES],
}

impl EncodeTable {
    pub fn new(frequencies: &Frequencies) -> Self {
        let starts: [u16; SYMBOLS] = std::array::from_fn(|s| frequencies[..s].iter().sum());
        let mut states = [0; STATES];
        spread(frequencies, |state, symbol, i| {
            states[usize::from(starts[symbol]) + i as usize] = state as u8;
        });
        Self {
            frequencies: *frequencies,
            starts,
            states,
        }
    }

    /// Moves `state` back over `symbol`, and returns the bits that lead forward again.
    fn step_back(&self, state: &mut u8, symbol: usize) -> Event {
        let frequency = u32::from(self.frequencies[symbol]);
        let next = u32::from(*state) + STATES as u32;
        let most = STATE_BITS - frequency.ilog2();
        let count = most - u32::from(next >> most < frequency);
        let i = (next >> count) - frequency;
        *state = self.states[usize::from(self.starts[symbol]) + i as usize];
        let value = next & ((1 << count) - 1);
        let count = count as u8;
        Event::Bits { value, count }
    }
}

/// The frequencies that code `counts` most briefly. A symbol that was counted gets a state.
pub fn frequencies(counts: &[f32; SYMBOLS]) -> Frequencies {
    let total: f32 = counts.iter().sum();
    let spare = (STATES - SYMBOLS) as f32;
    let mut shares = counts.map(|n| ((n / total * spare) as u16).max(u16::from(n > 0.0)));
    for _ in usize::from(shares.iter().sum::<u16>())..STATES {
        let saving = |s: usize| counts[s] / (f32::from(shares[s]) + 0.5);
        let best = (0..SYMBOLS).max_by(|&a, &b| saving(a).total_cmp(&saving(b)));
        shares[best.unwrap_or(0)] += 1;
    }
    shares
}

#[derive(Clone, Copy)]
enum Event {
    Symbol { lane: u8, symbol: u8, table: u16 },
    Bits { value: u32, count: u8 },
}

/// Collects a stream in reading order. It is coded backwards at the end.
#[derive(Default)]
pub struct Writer(Vec<Event>);

impl Writer {
    pub fn symbol(&mut self, lane: usize, table: usize, symbol: usize) {
        self.0.push(Event::Symbol {
            lane: lane as u8,
            symbol: symbol as u8,
            table: table as u16,
        });
    }

    pub fn bits(&mut self, value: u32, count: u32) {
        debug_assert!(u64::from(value) < 1 << count);
        let count = count as u8;
        self.0.push(Event::Bits { value, count });
    }

    /// Every (table, symbol) so far.
    pub fn symbols(&self) -> impl Iterator<Item = (usize, usize)> {
        self.0.iter().filter_map(|event| match *event {
            Event::Symbol { table, symbol, .. } => Some((table.into(), symbol.into())),
            Event::Bits { .. } => None,
        })
    }

    pub fn finish(mut self, tables: &[EncodeTable]) -> Vec<u8> {
        let mut states = [0; LANES];
        for event in self.0.iter_mut().rev() {
            if let Event::Symbol {
                lane,
                symbol,
                table,
            } = *event
            {
                let state = &mut states[usize::from(lane)];
                *event = tables[usize::from(table)].step_back(state, symbol.into());
            }
        }
        let mut bytes = states.to_vec();
        let (mut pending, mut filled) = (0u64, 0u8);
        for event in self.0 {
            if let Event::Bits { value, count } = event {
                pending |= u64::from(value) << filled;
                filled += count;
            }
            if filled >= 32 {
                bytes.extend((pending as u32).to_le_bytes());
                (pending, filled) = (pending >> 32, filled - 32);
            }
        }
        bytes.extend(&pending.to_le_bytes()[..filled.div_ceil(8).into()]);
        bytes
    }
}

/// Reads a stream. Past its end come zeros, and [`Self::is_finished`] is false.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    bytes: &'a [u8],
    /// The first byte that the window does not count as its own.
    next: usize,
    window: u64,
    /// How many bits of the window are readable.
    held: u32,
    states: [u8; LANES],
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let states = std::array::from_fn(|lane| bytes.get(lane).copied().unwrap_or(0));
        Self {
            bytes,
            next: LANES,
            window: 0,
            held: 0,
            states,
        }
    }

    /// Makes the next 56 bits readable. Where to load them from is known since the last refill, so
    /// the load need not wait for the symbols in between.
    #[inline(always)]
    pub fn refill(&mut self) {
        let start = self.next;
        let word = match self.bytes.get(start..start + 8) {
            Some(word) => u64::from_le_bytes(word.try_into().expect("eight bytes")),
            None => last_word(self.bytes, start),
        };
        self.window |= word << self.held;
        self.next += (63 - self.held as usize) / 8;
        self.held |= 56;
    }

    #[inline(always)]
    pub fn bits(&mut self, count: u32) -> u32 {
        let value = self.window & ((1 << count) - 1);
        self.window >>= count;
        self.held -= count;
        value as u32
    }

    #[inline(always)]
    pub fn symbol(&mut self, lane: usize, table: &DecodeTable) -> usize {
        self.follow(lane, self.entry(lane, table))
    }

    /// What `table` holds for the lane's state. It can be fetched before it is known to be needed.
    #[inline(always)]
    pub fn entry(&self, lane: usize, table: &DecodeTable) -> u32 {
        table[usize::from(self.states[lane])].into()
    }

    /// The symbol of an [`Self::entry`]. The lane moves on.
    #[inline(always)]
    pub fn follow(&mut self, lane: usize, entry: u32) -> usize {
        self.states[lane] = ((entry >> 8) + self.bits(entry >> 4 & 15)) as u8;
        (entry & 15) as usize
    }

    /// Exchanges lanes 0 and 1, for a loop that takes them in turn.
    #[inline(always)]
    pub fn swap_lanes(&mut self) {
        self.states = [self.states[1], self.states[0], self.states[2]];
    }

    /// How many bits have been read.
    fn position(&self) -> usize {
        8 * self.next - self.held as usize
    }

    pub fn bits_left(&self) -> usize {
        (8 * self.bytes.len()).saturating_sub(self.position())
    }

    /// Whether the stream ended here: in its last byte, with every lane in state 0.
    pub fn is_finished(&self) -> bool {
        self.position().div_ceil(8) == self.bytes.len() && self.states == [0; LANES]
    }
}

#[cold]
fn last_word(bytes: &[u8], start: usize) -> u64 {
    let rest = bytes.get(start..).unwrap_or_default().iter().rev();
    rest.fold(0, |word, &byte| word << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;

    #[test]
    fn symbols_and_bits_come_back_near_their_entropy() {
        let mut rng = Rng::new(1);
        let shares = frequencies(&std::array::from_fn(|s| 0.5f32.powi(s as i32)));
        let symbols: Vec<_> = (0..30_000)
            .map(|_| rng.bits().trailing_zeros().min(15) as usize)
            .collect();
        let mut writer = Writer::default();
        for (i, &symbol) in symbols.iter().enumerate() {
            writer.symbol(i % LANES, 0, symbol);
            writer.bits(i as u32 % 8, 3);
        }
        let bytes = writer.finish(&[EncodeTable::new(&shares)]);
        assert!((8 * bytes.len()) as f64 / 30_000.0 < 3.0 + 2.06);

        let (table, mut reader) = (decode_table(&shares), Reader::new(&bytes));
        for (i, &symbol) in symbols.iter().enumerate() {
            reader.refill();
            assert_eq!(reader.symbol(i % LANES, &table), symbol);
            assert_eq!(reader.bits(3), i as u32 % 8);
        }
        assert!(reader.is_finished());
    }
}
