// The same bits as another type: for infinities and NaN, which have no literal, and for run-time floats.
template <typename T, typename Bits>
__aicore__ inline T FromBits(Bits bits)
{
    const union { Bits bits; T value; } number = {bits};
    return number.value;
}
