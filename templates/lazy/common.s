.hidden {functions}, {bind_or_abort}, {load_all}
.pushsection .text.gpu_build_lazy, "ax", @progbits
.p2align 4
{{processor}}
{{entries}}
.popsection

// A program keeps its protection of branches only if each of its objects has this note.
.pushsection .note.gnu.property, "a", @note
.p2align 3
.long 4, 16, 5 // The sizes of the owner and of the content, and NT_GNU_PROPERTY_TYPE_0.
.asciz "GNU"
.long .Lproperty, 4, .Lfeatures, 0
.popsection
