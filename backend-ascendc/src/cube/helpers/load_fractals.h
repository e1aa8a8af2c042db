// L1 to L0: `rows` x `cols` fractals of 512 bytes, which lie `rowPitch` and `colPitch` fractals apart in L1.
template <bool TRANSPOSE, typename T>
__aicore__ inline void LoadFractals(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t rows, int64_t cols,
                                    int64_t rowPitch, int64_t colPitch)
{
    const int64_t step = rowPitch == cols * colPitch ? rows : 1;
    for (int64_t row = 0; row < rows && cols > 0; row += step) {
        const LoadData2DParams params(row * rowPitch, step * cols, colPitch, 0, 0, TRANSPOSE, 0);
        LoadData(dst[row * cols * 512 / sizeof(T)], src, params);
    }
}
