#include "lauxlib.h"
#include "lualib.h"

int main(void) {
  lua_State *lua = luaL_newstate();
  luaL_openlibs(lua);
  return luaL_dostring(lua,
      "local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end "
      "local letters = {'c', 'a', 'b'} table.sort(letters) "
      "local _, message = pcall(error, 'caught') "
      "print(fib(20), string.format('%.3f', math.sqrt(2)), message, table.concat(letters, ','))");
}
