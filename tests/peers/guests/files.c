// Files in the current folder.
#define _FILE_OFFSET_BITS 64
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define SHOW(call) (errno = 0, result = (call), printf("%s: %ld %s\n", #call, result, strerror(errno)))

int main(void) {
  long result;
  char text[32] = "";
  struct stat status;
  SHOW(mkdir("made", 0777));
  FILE *stream = fopen("made/a", "w");
  fputs("first line\n", stream);
  fclose(stream);
  stream = fopen("made/a", "a");
  fputs("second line\n", stream);
  fclose(stream);

  SHOW(open("made/a", O_WRONLY | O_CREAT | O_EXCL, 0666));
  SHOW(open("absent", O_RDONLY));
  SHOW(rename("made/a", "made/b"));
  int file = open("made/b", O_RDWR), copy = dup(file);
  SHOW(lseek(file, -5, SEEK_END));
  SHOW(read(copy, text, 4));
  SHOW(pwrite(file, "F", 1, 0));
  SHOW(pread(file, text + 4, 5, 0));
  SHOW(ftruncate(file, 17));
  SHOW(close(file));
  SHOW(close(file));
  SHOW(fstat(copy, &status) + status.st_size);
  SHOW(stat("made", &status) + S_ISDIR(status.st_mode));
  printf("%s %s\n", text, (char *)mmap(0, 17, PROT_READ, MAP_PRIVATE, copy, 0));

  DIR *folder = opendir("made");
  for (struct dirent *entry; (entry = readdir(folder));)
    if (entry->d_name[0] != '.') puts(entry->d_name);
  SHOW(rmdir("made"));
  SHOW(unlink("made/b"));
  SHOW(rmdir("made"));
  SHOW(access("made", F_OK));

  stream = tmpfile();
  fputs("kept for now", stream);
  rewind(stream);
  puts(fgets(text, sizeof text, stream));
  return 0;
}
