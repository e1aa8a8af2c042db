//! A user's crate, which `.ci/install` builds outside the checkout.

use tilepipe::ndarray::{Array4, array};
use tilepipe::{Causal, Device, Result};

fn attend(device: &impl Device) -> Result<()> {
    let (q, v) = (Array4::<f32>::ones((1, 1, 2, 8)), array![[[[2.0], [4.0]]]]);
    let op = tilepipe::attention(&q, &q, &v).causal(Causal::TopLeft);
    let errors = (op.run_on(device)? - array![[[[2.0], [3.0]]]]).abs();
    assert!(errors.iter().all(|&error| error < 1e-5), "{errors}");
    tilepipe::compare(&op, &tilepipe::Cpu::new(), device).unwrap();
    #[cfg(feature = "ascend")]
    {
        assert!(tilepipe::emit(&op)?.kernel_source().contains("Mmad"));
        assert!(tilepipe::profile(&op)?.microseconds > 0.0);
    }
    println!("ok    the library on {}", device.name());
    Ok(())
}

pub fn attend_on_every_device() -> Result<()> {
    attend(&tilepipe::Cpu::new())?;
    #[cfg(feature = "ascend")]
    {
        attend(&tilepipe::Emulator::new())?;
        attend(&tilepipe::AscendC::host_model())?;
    }
    Ok(())
}
