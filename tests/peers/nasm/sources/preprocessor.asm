; -f bin
%define twice(x) ((x) * 2)
%define twice(x, y) ((x) * 2 + (y))
%idefine Seven 7
%define late early
%define early 3
%xdefine frozen late
%define early 4
%assign count -2
%define call_later twice
%define listed(a, rest+) a %, rest
%define valued(=x) x * 2
%define quoted(&x) x
%define own_name %?_end
own_name:
        db twice(2), twice(2, 1), sEVEN, late, frozen, count * count, call_later(5)
        db listed(1, 2, 3), listed(4,), valued(1 + 2), quoted(a b), twice({1})
%define part_1 11
%assign index 1
        db part_%[index], part_ %+ index
%defalias other index
%assign other 9
        db index
%undef index
%ifdef index
        db 'defined'
%elifndef Seven
        db 'absent'
%else
        db 'right'
%endif

%macro many 1-3+ 8, 9
        db %0, %1, %2, %3
%endmacro
        many 1
        many 1, 2
before: many {1, 2}, 3, 4, 5, 6
%macro turn 1-*
  %rep %0
        db %1
    %rotate -1
  %endrep
        db %{-1:1}, %{1:2}
%endmacro
        turn 1, 2, 3
%macro push 2
        push %1
        push %2
%endmacro
        push ax, bx
%imacro skip_unless 2
        j%-1 %%over
        %2
%%over: j%+1 %%over
%endmacro
        SKIP_UNLESS ae, {mov ax, 1}
        skip_unless po, nop
%macro labelled 0
        nop
%00:    dw %00
%endmacro
named   labelled
%macro maker 2
  %macro %1 0-1 %2
        db %1, %??_length
    %ifidn %1, 0
      %exitmacro
    %endif
        db 0xff
  %endmacro
  %1_length equ 3
%endmacro
        maker made, 5
        made
        made 0
%ifmacro made 1
  %unmacro made 0-1
%endif
%ifnmacro made
        db 'gone'
%endif

%assign i 0
%rep 100
  %if i > 3 && !(i & 1)
    %exitrep
  %endif
row%[i]: db i
  %assign i i + 1
%endrep
        dw row3

%macro repeat 0
  %push loop
  %assign %$depth 1
%$top:
%endmacro
%macro until 1
  %ifctx loop
        j%-1 %$top
        db %$depth
    %pop loop
  %endif
%endmacro
        repeat
        repeat
        jmp %$$top
        until z
        until c

%strcat joined "it's ", 'a "b"', `\n`
%strlen length joined
%substr piece joined 2, -3
%substr letter joined 1
%defstr text mov ax, [bx + Seven]
%deftok code 'inc ax'
        db joined, length, piece, letter, text
        code
        db %eval(1 + 2, 3 * 4), %abs(-3), %num(255, 4, 16), %count(a, b), %cond(0, 1, 2), %sel(2, 7, 8)
        db %str(a b), %strlen('abc'), %substr('abcd', 2, 2), %strcat('a', 'b'), %tok('5'), %isdef(late), %isnum(x)
%macro kind 0-1
  %ifempty %1
        db 'e'
  %elifnum %1
        db 'n'
  %elifstr %1
        db 's'
  %elifidni %1, AX
        db 'a'
  %elifid %1
        db 'i'
  %elifntoken %1
        db 'm'
  %endif
%endmacro
        kind
        kind -5
        kind "x"
        kind ax
        kind name
        kind [bx]
        db __LINE__, __?BITS?__, __NASM_MAJOR__, \
           __?NASM_VER?__ ; a comment \
           that goes on
%ifidn __OUTPUT_FORMAT__, bin
        mov __?PTR?__ [bx], 1
%endif
%push frame
%stacksize large
%assign %$localsize 0
%arg first:word, second:dword
%local one:word, two:byte
        mov ax, [first]
        mov ax, [second]
        mov [two], al
        sub sp, %$localsize
%pop
%use ifunc
%use altreg
        db ilog2(64), ilog2c(65), ilog2f(65)
        mov r1w, r3w
