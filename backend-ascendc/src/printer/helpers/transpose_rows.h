// Transposes `blocks` blocks of each of up to 16 rows, or 32 of 8-bit elements. It writes whole squares, in which the
// last row stands in for the missing ones. A pitch counts the blocks from row to row.
template <typename T>
__aicore__ inline void TransposeRows(LocalTensor<T> dst, LocalTensor<T> src, int64_t rows, int64_t blocks,
                                     int64_t dstPitch, int64_t srcPitch)
{
    constexpr int64_t PER_BLOCK = 32 / sizeof(T), HALVES = sizeof(T) == 1 ? 2 : 1, PARTS = sizeof(T) == 4 ? 2 : 1;
    const int64_t step = blocks > 1;  // A lone repeat would add its strides before it starts.
    for (int64_t quarter = 0; quarter < HALVES * HALVES && rows > 0; ++quarter) {
        const int64_t lower = quarter / 2, right = quarter % 2;
        LocalTensor<T> to[16], from[16];
        for (int64_t i = 0; i < 16; ++i) {
            from[i] = src[(16 * lower + i < rows ? 16 * lower + i : rows - 1) * srcPitch * PER_BLOCK];
            to[i] = dst[((16 * right + i / PARTS) * dstPitch + i % PARTS) * PER_BLOCK];
        }
        TransDataTo5HD<T>(to, from, TransDataTo5HDParams(lower, right, blocks, step * dstPitch * PER_BLOCK, step));
    }
}
