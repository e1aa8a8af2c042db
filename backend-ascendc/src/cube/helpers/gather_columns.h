// No copy into L1 skips columns, so those that lie `step` apart are first made adjacent in `staging`, whose rows lie
// `pitch` apart. Each goes through `bounce` as one block a row, and the next column overwrites the rest of that block.
template <typename T>
__aicore__ inline void GatherColumns(const GlobalTensor<T>& staging, const LocalTensor<T>& bounce,
                                     const GlobalTensor<T>& src, int64_t rows, int64_t cols, int64_t stride,
                                     int64_t step, int64_t pitch)
{
    const TEventID loaded = GetTPipePtr()->FetchEventID(HardEvent::MTE2_MTE3);
    const TEventID stored = GetTPipePtr()->FetchEventID(HardEvent::MTE3_MTE2);
    for (int64_t col = 0; col < cols && rows > 0; ++col) {
        LoadMatrix(bounce, src[col * step], rows, 1, stride, 1);
        SetFlag<HardEvent::MTE2_MTE3>(loaded);
        WaitFlag<HardEvent::MTE2_MTE3>(loaded);
        DataCopy(staging[col], bounce, DataCopyParams(rows, 1, 0, pitch * sizeof(T) / 32 - 1));
        SetFlag<HardEvent::MTE3_MTE2>(stored);
        WaitFlag<HardEvent::MTE3_MTE2>(stored);
    }
}
