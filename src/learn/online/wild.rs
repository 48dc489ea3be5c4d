//! Telling the rows that would drag a whole map away.
//!
//! The faintest pull towards a fill value such as 1e20 throws a unit far out of the data. So a wild
//! row moves its winner only.

use crate::learn::moments::Moments;
use crate::matrix::Rows;
use crate::search::{Bulk, Space};

/// The units or rows that are measured to find their bulk.
const PROBES: usize = 64;
/// In fewer rows than this, a wild one cannot be told from the rest.
const LEAST_ROWS: usize = 8;

/// The bulk of a map's units.
pub struct Watch {
    units: Bulk,
    factors: Vec<f64>,
}

impl Watch {
    /// `None` if nothing within `columns` is wild, which is the usual case.
    pub fn over(weights: &[f64], space: &Space, columns: &[Moments]) -> Option<Self> {
        let units = Bulk::of(&Rows::new(weights, columns.len()), space.factors(), PROBES);
        let corners: [Vec<_>; 2] = [
            columns.iter().map(|column| column.low).collect(),
            columns.iter().map(|column| column.high).collect(),
        ];
        let needed = (corners.iter()).any(|corner| units.distance(corner) > units.fence());
        needed.then(|| Self {
            units,
            factors: space.factors(),
        })
    }

    /// A row is wild if it is so both among the units and among the other rows. If all rows are far
    /// from the units, the map has yet to follow them.
    pub fn wild_rows(&self, rows: &Rows) -> Vec<bool> {
        let others =
            (rows.count() >= LEAST_ROWS).then(|| Bulk::of(rows, self.factors.clone(), PROBES));
        let mut row = vec![0.0; rows.cols()];
        let is_wild = |index| {
            rows.copy_from(index, &mut row);
            let mut bulks = others.iter().chain([&self.units]);
            bulks.all(|bulk| bulk.distance(&row) > bulk.fence())
        };
        (0..rows.count()).map(is_wild).collect()
    }
}
