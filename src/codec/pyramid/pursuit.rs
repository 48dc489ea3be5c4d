//! Choosing the winners of one level: each change must lower squared error + price · bits.
//!
//! Cells are visited in the order of the stream, so bits are counted with the real tables: those
//! of the cell's winners, and of the next winner after it, whose run and context they change.
//!
//! ```text
//! for each cell, in the order of the stream:
//!     window = the 8×8 errors around the cell
//!     if the pass revisits:
//!         for each winner of the cell:
//!             add its block back to the window
//!             keep it, replace it by the best unit, or delete it: whichever costs least
//!     if the cell changed, or its last search came close to the pass's threshold:
//!         repeat:
//!             find the unit with the largest |dot product| with the window (its response)
//!             stop if the response is below the threshold, or saves less error than its bits cost
//!             make it a winner, and subtract its block from the window
//!     write the window back
//! ```

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::matching::{Book, CellWindow, add_scaled, dot};
use super::plane::FloatPlane;
use super::syntax::{
    Context, GAINS, MOST_WINNERS, PlaneHeader, Winner, cell_in_stripe, first_table, run_symbol,
    write_count,
};
use super::tables::EncoderTables;
use super::units::{WEIGHT_SCALE, book};
use crate::codec::entropy::ans::{SYMBOLS, Writer};

/// No winner is shorter than this, so a smaller response cannot pay for one.
const FEWEST_BITS: f32 = 9.0;
/// A response is rounded up to the next gain once it is within this factor of it. This only guesses
/// the winner's place in its cell.
const ROUNDS_UP_WITHIN: f32 = 1.2;
/// A response less than this factor above a gain is never better served by the next one.
const NEAR_GAIN: f32 = 1.1;
/// A window is nearly always this many times as long as its best response, so a shorter one is not
/// searched.
const LENGTH_OVER_RESPONSE: f32 = 1.15;

/// The winners of a cell, by falling gain.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    winners: [Winner; MOST_WINNERS],
    len: u16,
}

impl Cell {
    #[inline(always)]
    pub fn winners(&self) -> &[Winner] {
        &self.winners[..self.len.into()]
    }

    /// Where a winner of this gain belongs.
    #[inline(always)]
    fn place(&self, gain: usize) -> usize {
        self.winners()
            .iter()
            .take_while(|winner| winner.gain() >= gain)
            .count()
    }

    #[inline(always)]
    fn with(mut self, mut winner: Winner) -> Self {
        let place = self.place(winner.gain());
        self.len += 1;
        for slot in &mut self.winners[place..self.len.into()] {
            winner = std::mem::replace(slot, winner);
        }
        self
    }

    #[inline(always)]
    fn without(mut self, place: usize) -> Self {
        self.len -= 1;
        let mut moved = Winner::default();
        for slot in self.winners[place..=self.len.into()].iter_mut().rev() {
            moved = std::mem::replace(slot, moved);
        }
        self
    }
}

/// One visit to every cell.
#[derive(Clone, Copy)]
pub struct Pass {
    /// Whether to try to replace or delete the winners that a cell has.
    pub revisit: bool,
    /// The least response that may become a new winner, over the plane's scale. Lowering it pass
    /// by pass lets the strongest features choose their cell and level first.
    pub threshold: f32,
    /// A cell is passed over if its last best response was below this share of what is needed.
    pub patience: f32,
}

/// The winners of one level.
pub struct WinnerLayer {
    level: usize,
    columns: usize,
    /// The length of a block at each gain, in gray levels. It is infinite past the last gain.
    gains: [f32; SYMBOLS],
    /// The plane's scale at this level, in gray levels.
    scale: f32,
    /// In the order of the stream.
    cells: Vec<Cell>,
    outlooks: Vec<Outlook>,
}

/// What decides whether a cell is worth a search.
#[derive(Clone, Copy)]
struct Outlook {
    /// The squared error that one bit is worth here.
    price: f32,
    /// The least response that can pay for a winner.
    least: f32,
    /// The best response when the cell was last searched.
    last_response: f32,
}

impl WinnerLayer {
    /// A bit costs the squared scale, over the cell's entry in `importances`.
    pub fn new(
        header: &PlaneHeader,
        level: usize,
        (width, height): (usize, usize),
        importances: Option<&FloatPlane>,
    ) -> Self {
        let (columns, rows) = (width.div_ceil(4), height.div_ceil(4));
        let positions = columns * rows.next_multiple_of(4);
        let multipliers = header.multipliers(level);
        let length = |&multiplier: &i16| f32::from(multiplier) * WEIGHT_SCALE / (128.0 * 16.0);
        let scale = header.scale_of(level).max(1) as f32 / (64 << level) as f32;
        let mut outlooks = Vec::with_capacity(positions);
        for top in (0..rows).step_by(4) {
            outlooks.extend((0..4 * columns).map(cell_in_stripe).map(|(column, row)| {
                let inside = top + row < rows;
                let importance = importances
                    .filter(|_| inside)
                    .map_or(1.0, |importances| importances.row(top + row)[column]);
                let price = scale * scale / importance;
                Outlook {
                    price,
                    least: (FEWEST_BITS * price).sqrt(),
                    // The last stripe may overhang. Those cells are never searched.
                    last_response: if inside { f32::INFINITY } else { 0.0 },
                }
            }));
        }
        Self {
            level,
            columns,
            gains: std::array::from_fn(|gain| multipliers.get(gain).map_or(f32::INFINITY, length)),
            scale,
            cells: vec![Cell::default(); positions],
            outlooks,
        }
    }

    /// The factor on a winner's block.
    #[inline(always)]
    pub fn amplitude(&self, winner: Winner) -> f32 {
        self.gains[winner.gain()] * (1 - 2 * (winner.signed_gain() % 2) as i32) as f32
    }

    /// The lower of the two gains that enclose `length`, or of the two that are nearest to it.
    #[inline(always)]
    fn gain_below<S: Simd>(&self, simd: S, length: f32) -> usize {
        let shorter = f32x16::load_array_ref(simd, &self.gains)
            .simd_lt(length)
            .to_bitmask();
        (shorter.count_ones() as usize).clamp(1, GAINS - 1) - 1
    }

    pub fn scale(&self) -> f32 {
        self.scale
    }

    /// The column, row and winners of every cell that has some.
    pub fn occupied(&self) -> impl Iterator<Item = (usize, usize, &[Winner])> {
        let cells = self
            .cells
            .iter()
            .enumerate()
            .filter(|(_, cell)| cell.len > 0);
        cells.map(|(position, cell)| {
            let (column, row) = cell_in_stripe(position % (4 * self.columns));
            (
                column,
                position / (4 * self.columns) * 4 + row,
                cell.winners(),
            )
        })
    }

    pub fn winner_count(&self) -> usize {
        self.cells.iter().map(|cell| usize::from(cell.len)).sum()
    }

    pub fn write(&self, writer: &mut Writer) {
        write_count(writer, self.winner_count());
        let (mut context, mut last) = (Context::START, 0);
        for (position, cell) in (1..).zip(&self.cells) {
            for &winner in cell.winners() {
                context.write(writer, self.level, position - last, winner);
                last = position;
            }
        }
    }

    /// Improves the winners, and keeps `error` up to date.
    #[inline(always)]
    pub fn improve<S: Simd>(
        &mut self,
        simd: S,
        tables: &EncoderTables,
        pass: Pass,
        error: &mut FloatPlane,
    ) {
        let (mut context, mut last, mut following) = (Context::START, 0, 0);
        let (threshold, stripe_len) = (pass.threshold * self.scale, 4 * self.columns);
        for stripe in 0..self.cells.len() / stripe_len {
            for place in 0..stripe_len {
                let position = stripe * stripe_len + place;
                let Outlook {
                    price,
                    least,
                    last_response,
                } = self.outlooks[position];
                let needed = least.max(threshold);
                let revisit = pass.revisit && self.cells[position].len > 0;
                let hopeful = last_response >= pass.patience * needed;
                if revisit || hopeful {
                    let (column, row) = cell_in_stripe(place);
                    let row = 4 * stripe + row;
                    following = following.max(position + 1);
                    while self.cells.get(following).is_some_and(|cell| cell.len == 0) {
                        following += 1;
                    }
                    let mut visit = Visit {
                        simd,
                        layer: self,
                        book: &tables.books[book(self.level)],
                        lengths: &tables.lengths[first_table(self.level)..],
                        price,
                        context,
                        run: position + 1 - last,
                        next: self
                            .cells
                            .get(following)
                            .map(|cell| (following - position, cell.winners[0])),
                        cell: self.cells[position],
                        window: error.window(column, row),
                        changed: false,
                    };
                    if revisit {
                        visit.revisit();
                    }
                    let response = if hopeful || visit.changed {
                        visit.grow(needed)
                    } else {
                        last_response
                    };
                    if visit.changed {
                        error.set_window(column, row, &visit.window);
                        self.cells[position] = visit.cell;
                    }
                    self.outlooks[position].last_response = response;
                }
                for &winner in self.cells[position].winners() {
                    context.symbols(position + 1 - last, winner);
                    last = position + 1;
                }
            }
        }
    }
}

/// The work on one cell.
struct Visit<'a, S> {
    simd: S,
    layer: &'a WinnerLayer,
    book: &'a Book,
    lengths: &'a [[f32; SYMBOLS]],
    price: f32,
    /// The context of the cell's first winner, and its run.
    context: Context,
    run: usize,
    /// The run to the next cell with winners, and the first of them.
    next: Option<(usize, Winner)>,
    cell: Cell,
    /// The error around the cell.
    window: CellWindow,
    changed: bool,
}

/// A cell with one more winner. `cost` is its price, plus the change in squared error.
struct Offer {
    cost: f32,
    winner: Winner,
}

impl<S: Simd> Visit<'_, S> {
    #[inline(always)]
    fn price_of(&self, cell: &Cell) -> f32 {
        let (mut context, mut run, mut bits) = (self.context, self.run, 0.0);
        for &winner in cell.winners() {
            bits += context.cost(self.lengths, std::mem::take(&mut run), winner);
        }
        if let Some((positions, winner)) = self.next {
            bits += context.cost(self.lengths, run + positions, winner);
        }
        self.price * bits
    }

    #[inline(always)]
    fn add_to_error(&mut self, winner: Winner, sign: f32) {
        let block = &self.book.blocks[winner.unit()].0;
        add_scaled(
            self.simd,
            &mut self.window,
            sign * self.layer.amplitude(winner),
            block,
        );
    }

    /// The best response to the window, and the best winner to add to `cell` if it reaches `needed`.
    #[inline(always)]
    fn search(&self, cell: &Cell, needed: f32) -> (f32, Option<Offer>) {
        let (simd, gains) = (self.simd, &self.layer.gains);
        let responses = self.book.respond(simd, &self.window);
        let sizes = f32x16::load_array(simd, responses.sizes);
        let response = sizes.reduce_max();
        if response < needed {
            return (response, None);
        }
        let gain = self.layer.gain_below(simd, ROUNDS_UP_WITHIN * response);
        let table = match cell.place(gain).checked_sub(1) {
            Some(before) => self.context.after(cell.winners[before]).class_table(0),
            None => self.context.class_table(run_symbol(self.run)),
        };
        let profits =
            sizes * sizes - f32x16::load_array_ref(simd, &self.lengths[table]) * self.price;
        let class = profits
            .simd_eq(profits.reduce_max())
            .to_bitmask()
            .trailing_zeros();
        let unit = responses.unit(class as usize % SYMBOLS);

        let product = dot(simd, &self.window, &self.book.blocks[unit].0);
        let below = self.layer.gain_below(simd, product.abs());
        let lower = self.offer(cell, Winner::new(unit, below, product < 0.0), product);
        if product.abs() < NEAR_GAIN * gains[below] {
            return (response, Some(lower));
        }
        let upper = self.offer(cell, Winner::new(unit, below + 1, product < 0.0), product);
        (
            response,
            Some(if upper.cost < lower.cost {
                upper
            } else {
                lower
            }),
        )
    }

    #[inline(always)]
    fn error_change(&self, winner: Winner, product: f32) -> f32 {
        let amplitude = self.layer.amplitude(winner);
        amplitude * (amplitude * self.book.energies[winner.unit()] - 2.0 * product)
    }

    #[inline(always)]
    fn offer(&self, cell: &Cell, winner: Winner, product: f32) -> Offer {
        let cost = self.error_change(winner, product) + self.price_of(&cell.with(winner));
        Offer { cost, winner }
    }

    /// Takes each winner out in turn, and keeps, replaces or deletes it.
    #[inline(always)]
    fn revisit(&mut self) {
        let (mut place, mut price) = (0, self.price_of(&self.cell));
        while let Some(&old) = self.cell.winners().get(place) {
            self.add_to_error(old, 1.0);
            let product = dot(self.simd, &self.window, &self.book.blocks[old.unit()].0);
            let keep = self.error_change(old, product) + price;
            let rest = self.cell.without(place);
            let delete = self.price_of(&rest);
            match self.search(&rest, 0.0).1 {
                Some(new) if new.winner != old && new.cost < keep.min(delete) => {
                    self.add_to_error(new.winner, -1.0);
                    (self.cell, self.changed) = (rest.with(new.winner), true);
                    (place, price) = (place + 1, self.price_of(&self.cell));
                }
                _ if delete < keep => (self.cell, self.changed, price) = (rest, true, delete),
                _ => {
                    self.add_to_error(old, -1.0);
                    place += 1;
                }
            }
        }
    }

    /// Adds winners while they pay. Returns the best response that is left.
    #[inline(always)]
    fn grow(&mut self, needed: f32) -> f32 {
        while usize::from(self.cell.len) < MOST_WINNERS {
            let length = dot(self.simd, &self.window, &self.window).sqrt();
            if length < LENGTH_OVER_RESPONSE * needed {
                return length / LENGTH_OVER_RESPONSE;
            }
            match self.search(&self.cell, needed) {
                (_, Some(new)) if new.cost < self.price_of(&self.cell) => {
                    self.add_to_error(new.winner, -1.0);
                    (self.cell, self.changed) = (self.cell.with(new.winner), true);
                }
                (response, _) => return response,
            }
        }
        f32::INFINITY
    }
}
