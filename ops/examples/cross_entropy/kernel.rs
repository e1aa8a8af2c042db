//! A vector kernel: cross-entropy with label smoothing.

use tilepipe::prelude::*;
use tilepipe::tile::expr::Axis;

/// `loss[row] = ln(sum(exp(x))) - (1 - smoothing) * x[label] - smoothing * mean(x)`
///
/// `logits` is `[rows, classes]`, finite, and read once. `labels` is `[rows]`, and each must be a
/// class: one that is not gives a loss of NaN.
pub struct CrossEntropy {
    pub smoothing: f32,
}

impl Kernel for CrossEntropy {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "cross_entropy"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        Fit::Lines("logits", Axis::Row).plan(self, chip, shapes)
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<B>) -> Result<()> {
        let logits = pipe.input::<f32>("logits")?;
        let (labels, loss) = (pipe.input::<i32>("labels")?, pipe.output::<f32>("loss")?);
        let [rows, classes] = logits.shape()?;
        pipe.require_shape(&labels, &[rows])?;
        pipe.require_shape(&loss, &[rows])?;
        let label_queue = pipe.queue::<i32, VecIn>("label_queue", [1, tile[0]]);
        let logit_queue = pipe.queue::<f32, VecIn>("logit_queue", tile);
        let loss_queue = pipe.queue::<f32, VecOut>("loss_queue", [1, tile[0]]);
        let statistics = pipe.scratch::<f32>("statistics", [5, tile[0]]);

        let blocks = rows.tiles(tile[0]);
        let cores = pipe.cores_for(blocks.count(), logits.element_count());
        pipe.vector_phase(cores, |core| {
            core.for_tiles(blocks, |core, rows| {
                let [peak, sum, target, next, part] =
                    [0, 1, 2, 3, 4].map(|index| statistics.row(index).corner((1, rows.len())));
                core.set(peak, f32::MIN);
                core.set(sum, 0.0);
                core.set(target, 0.0);
                let label = core.fetch(&label_queue, labels.cols(rows));

                // A vocabulary is longer than a buffer, so the sum is kept relative to a running peak.
                core.for_each(classes.tiles(tile[1]), |core, cols| {
                    let x = core.fetch(&logit_queue, logits.rows(rows).cols(cols));
                    core.set(next, peak.max(core.row_max(part, &x)));
                    core.row_sum(part, (&x - next.per_row()).exp());
                    core.set(sum, sum.mul_add((peak - next).exp(), part));
                    core.set(peak, next);

                    let is_label = (col_index() + cols.start()).equals(label.per_row());
                    let share = classes.to_float().recip() * self.smoothing;
                    let weight = select(is_label, share + (1.0 - self.smoothing), share);
                    core.set(target, target + core.row_sum(part, &x * weight));
                    core.free(x)
                });

                let is_class = label.ge(0) & label.lt(classes);
                let value = select(is_class, peak + sum.ln() - target, f32::NAN);
                core.store(&loss_queue, loss.cols(rows), value);
                core.free(label)
            })
        })
    }
}
