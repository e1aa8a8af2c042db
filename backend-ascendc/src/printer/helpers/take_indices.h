// Packs the odd ones of the first `words` words of each row, which are its records' indices. `pitch` counts blocks.
__aicore__ inline void TakeIndices(LocalTensor<int32_t> dst, LocalTensor<int32_t> records, int64_t words, int64_t rows,
                                   int64_t pitch)
{
    constexpr uint8_t ODD = 2;
    uint64_t kept = 0;
    if (rows > 0) GatherMask(dst, records, ODD, true, words, GatherMaskParams(1, rows, pitch, 0), kept);
}
