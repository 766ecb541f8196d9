.text
first:
.cfi_startproc
.cfi_personality 0, handler
.cfi_lsda 0x1b, table
.fill 4
.cfi_def_cfa_offset 16
.cfi_offset 6, -16
.fill 100
.cfi_remember_state
.cfi_def_cfa 6, 32
.cfi_rel_offset 3, 8
.fill 300
.cfi_restore_state
.cfi_adjust_cfa_offset 8
.cfi_register 3, 70
.cfi_offset 70, 8
.fill 70000
.cfi_restore 6, 70
.cfi_undefined 3
.cfi_same_value 4
.cfi_val_offset 5, -8
.cfi_escape 0x2e, 0x10
.cfi_endproc
second:
.cfi_startproc simple
.cfi_signal_frame
.cfi_def_cfa 7, 8
.fill 4
.cfi_endproc
third:
.cfi_startproc
.fill 4
.cfi_endproc
fourth:
.cfi_startproc
.fill 8
.cfi_endproc
.data
table: .byte 0
