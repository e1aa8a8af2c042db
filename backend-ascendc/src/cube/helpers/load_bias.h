// L1 to the bias table, in units of 64 bytes of the source.
template <typename Wide, typename T>
__aicore__ inline void LoadBias(const LocalTensor<Wide>& dst, const LocalTensor<T>& src, int64_t count)
{
    if (count > 0) {
        DataCopy(dst, src, DataCopyParams(1, (count * sizeof(T) + 63) / 64, 0, 0));
    }
}
