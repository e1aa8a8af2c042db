//! Runs tilepipe kernels on the CPU: the fast device and the Ascend emulator.
