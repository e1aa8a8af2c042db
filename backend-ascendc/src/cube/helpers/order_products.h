// A product of fewer than 10 fractals could overtake the one before it.
__aicore__ inline void OrderProducts(int64_t m, int64_t n)
{
    if ((m / 16) * (n / 16) < 10) {
        PipeBarrier<PIPE_M>();
    }
}
