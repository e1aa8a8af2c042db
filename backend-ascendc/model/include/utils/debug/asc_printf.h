// Device printing is the host's own printf.
#pragma once

#include <cstdio>
