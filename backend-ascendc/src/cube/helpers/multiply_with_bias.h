// As Multiply, but a restart begins from `bias` in every row.
template <bool PADDED_K = false, typename Sum, typename T>
__aicore__ inline void MultiplyWithBias(const LocalTensor<Sum>& c, const LocalTensor<T>& a, const LocalTensor<T>& b,
                                        const LocalTensor<Sum>& bias, int64_t m, int64_t k, int64_t n, bool restart)
{
    if (!restart) {
        return Multiply<PADDED_K>(c, a, b, m, k, n, false);
    }
    MmadParams params(m == 1 ? 2 : m, n, k, 0, true, false);
    params.kDirectionAlign = PADDED_K;
    Mmad(c, a, b, bias, params);
}
