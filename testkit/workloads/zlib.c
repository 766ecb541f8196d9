#include <stdio.h>
#include <string.h>
#include "zlib.h"

static unsigned char plain[200000], packed[210000], unpacked[200000];

int main(void) {
  uLongf packed_size = sizeof packed, unpacked_size = sizeof unpacked;
  for (unsigned i = 0; i < sizeof plain; i++) plain[i] = i * i % 251 / 8;
  if (compress(packed, &packed_size, plain, sizeof plain) != Z_OK) return 1;
  if (uncompress(unpacked, &unpacked_size, packed, packed_size) != Z_OK) return 2;
  printf("%lx %s\n", crc32(0, (const Bytef *)"123456789", 9), memcmp(plain, unpacked, sizeof plain) ? "changed" : "same");
  return 0;
}
