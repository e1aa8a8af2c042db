//! The keys and values of a sequence so far.

use ndarray::{Array4, ArrayView4, ArrayViewMut4, Axis};
use tilepipe_tile::{Device, Float, Result, TensorInfo};

use crate::call::{Input, aligned_zeros, check};
use crate::cast;

const TOKENS: Axis = Axis(2);

/// Room for the keys and values of one attention layer, allocated once and written in place.
///
/// ```
/// use tilepipe::{Causal, Cpu, KvCache, ndarray::{Array4, array}};
///
/// let (cpu, mut cache) = (Cpu::new(), KvCache::<f32>::new([1, 1, 100, 2])?);
/// let ones = Array4::<f32>::ones((1, 1, 1, 2));
/// cache.append(&cpu, &ones, &array![[[[2.0, 0.0]]]])?;
/// cache.append(&cpu, &ones, &array![[[[4.0, 2.0]]]])?;
/// let step = tilepipe::attention(&ones, cache.keys(), cache.values());
/// assert_eq!(step.causal(Causal::BottomRight).run()?, array![[[[3.0, 1.0]]]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
#[derive(Debug)]
pub struct KvCache<T> {
    keys: Array4<T>,
    values: Array4<T>,
    len: usize,
}

/// Copies only the tokens held, so that the rest of the capacity stays untouched.
impl<T: Float> Clone for KvCache<T> {
    fn clone(&self) -> Self {
        let shape = self.keys.dim().into();
        let mut copy = Self::with_value_size(shape, self.values.dim().3)
            .unwrap_or_else(|error| panic!("the cache cannot be cloned: {error}"));
        let held = (..self.len).into();
        for (to, from) in [
            (&mut copy.keys, self.keys()),
            (&mut copy.values, self.values()),
        ] {
            let mut to = T::erase_mut(to.slice_axis_mut(TOKENS, held).into_dyn());
            tilepipe_cpu::assign(&mut to, &T::erase(from.into_dyn()));
        }
        copy.len = self.len;
        copy
    }
}

impl<T: Float> KvCache<T> {
    /// An empty cache of `[B, H, capacity, D]`. Memory is touched only as it fills.
    pub fn new(shape: [usize; 4]) -> Result<Self> {
        Self::with_value_size(shape, shape[3])
    }

    /// The same, for values of another size than the keys.
    pub fn with_value_size(shape: [usize; 4], value_size: usize) -> Result<Self> {
        let [batch, heads, capacity, key_size] = shape;
        let zeros = |name, size| -> Result<Array4<T>> {
            let tensor = TensorInfo::output(name, T::DTYPE, &[batch, heads, capacity, size]);
            Ok((aligned_zeros(&tensor)?.into_dimensionality()).expect("it has four axes"))
        };
        Ok(Self {
            keys: zeros("keys", key_size)?,
            values: zeros("values", value_size)?,
            len: 0,
        })
    }

    /// The number of tokens held.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds no tokens.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The most tokens it can hold.
    pub fn capacity(&self) -> usize {
        self.keys.len_of(TOKENS)
    }

    /// The keys so far: `[B, H, len, D]`.
    pub fn keys(&self) -> ArrayView4<'_, T> {
        self.keys.slice_axis(TOKENS, (..self.len).into())
    }

    /// The values so far: `[B, H, len, Dv]`.
    pub fn values(&self) -> ArrayView4<'_, T> {
        self.values.slice_axis(TOKENS, (..self.len).into())
    }

    /// Forgets all but the first `len` tokens.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Adds the keys `[B, H, L, D]` and values `[B, H, L, Dv]` of `L` tokens, cast to `T`. After an
    /// error the cache holds what it did.
    pub fn append<'a, S: Float>(
        &mut self,
        device: &impl Device,
        keys: impl Input<'a, S>,
        values: impl Input<'a, S>,
    ) -> Result<()> {
        let (keys, values) = (cast::<T, _, _>(keys), cast::<T, _, _>(values));
        let [key_shape, value_shape] = [&keys.inputs, &values.inputs]
            .map(|inputs| inputs.get("x").map_or(&[][..], |x| x.shape()));
        let &[_, _, count, _] = key_shape else {
            return Err(check::wrong_rank("keys", key_shape.len(), 4));
        };
        self.append_with(count, |key_slots, value_slots| {
            check::shape("keys", key_shape, key_slots.shape())?;
            check::shape("values", value_shape, value_slots.shape())?;
            keys.run_into(device, key_slots)?;
            values.run_into(device, value_slots)
        })
    }

    /// Adds `count` tokens whose keys and values `write` puts straight into the cache, with the
    /// `run_into` of [`rope`](crate::rope) or any other op. After an error it holds what it did.
    pub fn append_with(
        &mut self,
        count: usize,
        write: impl FnOnce(ArrayViewMut4<'_, T>, ArrayViewMut4<'_, T>) -> Result<()>,
    ) -> Result<()> {
        let end = self.len.saturating_add(count);
        check::at_most("the number of cached tokens", end, self.capacity())?;
        let slots = (self.len..end).into();
        let keys = self.keys.slice_axis_mut(TOKENS, slots);
        write(keys, self.values.slice_axis_mut(TOKENS, slots))?;
        self.len = end;
        Ok(())
    }
}
