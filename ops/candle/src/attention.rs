//! tilepipe's attention as a custom op of candle. No tensor is copied, on the way in or out.

use candle_core::{CpuStorage, CustomOp3, Error, Layout, Result, Shape, Tensor, WithDType, bail};
use tilepipe::ndarray::{ArrayViewD, IxDyn, ShapeBuilder};
use tilepipe::{Causal, Cpu, Float, Op, bf16, f16};

/// Takes `[batch, head, token, element]` tensors with any strides. `k` and `v` may have fewer heads.
pub fn attention(q: &Tensor, k: &Tensor, v: &Tensor, causal: Causal) -> Result<Tensor> {
    q.apply_op3_no_bwd(k, v, &Attention(causal))
}

struct Attention(Causal);

type Stored<'a> = (&'a CpuStorage, &'a Layout);

impl CustomOp3 for Attention {
    fn name(&self) -> &'static str {
        "tilepipe-attention"
    }

    fn cpu_fwd(
        &self,
        q: &CpuStorage,
        q_layout: &Layout,
        k: &CpuStorage,
        k_layout: &Layout,
        v: &CpuStorage,
        v_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let inputs = [(q, q_layout), (k, k_layout), (v, v_layout)];
        match q {
            CpuStorage::F32(_) => self.run::<f32>(inputs),
            CpuStorage::F16(_) => self.run::<f16>(inputs),
            CpuStorage::BF16(_) => self.run::<bf16>(inputs),
            _ => bail!("attention takes f32, f16 or bf16"),
        }
    }
}

impl Attention {
    fn run<T: Float + WithDType>(&self, inputs: [Stored<'_>; 3]) -> Result<(CpuStorage, Shape)> {
        let [q, k, v] = inputs.map(view::<T>);
        let op = tilepipe::attention(q?, k?, v?).causal(self.0);
        let outputs = op.output_shapes().map_err(Error::wrap)?;
        let shape = Shape::from_dims(outputs.tensors()[0].shape());
        let mut out = vec![T::narrow(0.0); shape.elem_count()];
        op.run_into(&Cpu::new(), &mut out[..])
            .map_err(Error::wrap)?;
        Ok((T::to_cpu_storage_owned(out), shape))
    }
}

fn view<'a, T: WithDType>((storage, layout): Stored<'a>) -> Result<ArrayViewD<'a, T>> {
    let shape = IxDyn(layout.dims()).strides(IxDyn(layout.stride()));
    let elements = &T::cpu_storage_as_slice(storage)?[layout.start_offset()..];
    ArrayViewD::from_shape(shape, elements).map_err(Error::wrap)
}
