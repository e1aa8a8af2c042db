// c = a * b if `restart`, else c += a * b. One row is passed as two, since m = 1 selects another layout of a.
template <bool PADDED_K = false, typename Sum, typename T>
__aicore__ inline void Multiply(const LocalTensor<Sum>& c, const LocalTensor<T>& a, const LocalTensor<T>& b, int64_t m,
                                int64_t k, int64_t n, bool restart)
{
    MmadParams params(m == 1 ? 2 : m, n, k, 0, false, restart);
    params.kDirectionAlign = PADDED_K;
    Mmad(c, a, b, params);
}
