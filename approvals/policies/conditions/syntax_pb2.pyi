from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ParsedExpr(_message.Message):
    __slots__ = ("expr",)
    EXPR_FIELD_NUMBER: _ClassVar[int]
    expr: bytes
    def __init__(self, expr: _Optional[bytes] = ...) -> None: ...

class Expr(_message.Message):
    __slots__ = ("constant", "identifier", "select", "call", "list", "struct", "comprehension")
    CONSTANT_FIELD_NUMBER: _ClassVar[int]
    IDENTIFIER_FIELD_NUMBER: _ClassVar[int]
    SELECT_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    LIST_FIELD_NUMBER: _ClassVar[int]
    STRUCT_FIELD_NUMBER: _ClassVar[int]
    COMPREHENSION_FIELD_NUMBER: _ClassVar[int]
    constant: Constant
    identifier: Identifier
    select: Select
    call: Call
    list: ListLiteral
    struct: StructLiteral
    comprehension: Comprehension
    def __init__(self, constant: _Optional[_Union[Constant, _Mapping]] = ..., identifier: _Optional[_Union[Identifier, _Mapping]] = ..., select: _Optional[_Union[Select, _Mapping]] = ..., call: _Optional[_Union[Call, _Mapping]] = ..., list: _Optional[_Union[ListLiteral, _Mapping]] = ..., struct: _Optional[_Union[StructLiteral, _Mapping]] = ..., comprehension: _Optional[_Union[Comprehension, _Mapping]] = ...) -> None: ...

class Constant(_message.Message):
    __slots__ = ("null_value", "bool_value", "int_value", "uint_value", "double_value", "string_value", "bytes_value")
    NULL_VALUE_FIELD_NUMBER: _ClassVar[int]
    BOOL_VALUE_FIELD_NUMBER: _ClassVar[int]
    INT_VALUE_FIELD_NUMBER: _ClassVar[int]
    UINT_VALUE_FIELD_NUMBER: _ClassVar[int]
    DOUBLE_VALUE_FIELD_NUMBER: _ClassVar[int]
    STRING_VALUE_FIELD_NUMBER: _ClassVar[int]
    BYTES_VALUE_FIELD_NUMBER: _ClassVar[int]
    null_value: int
    bool_value: bool
    int_value: int
    uint_value: int
    double_value: float
    string_value: bytes
    bytes_value: bytes
    def __init__(self, null_value: _Optional[int] = ..., bool_value: bool = ..., int_value: _Optional[int] = ..., uint_value: _Optional[int] = ..., double_value: _Optional[float] = ..., string_value: _Optional[bytes] = ..., bytes_value: _Optional[bytes] = ...) -> None: ...

class Identifier(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class Select(_message.Message):
    __slots__ = ("operand", "field", "is_presence_test")
    OPERAND_FIELD_NUMBER: _ClassVar[int]
    FIELD_FIELD_NUMBER: _ClassVar[int]
    IS_PRESENCE_TEST_FIELD_NUMBER: _ClassVar[int]
    operand: bytes
    field: str
    is_presence_test: bool
    def __init__(self, operand: _Optional[bytes] = ..., field: _Optional[str] = ..., is_presence_test: bool = ...) -> None: ...

class Call(_message.Message):
    __slots__ = ("receiver", "function", "arguments")
    RECEIVER_FIELD_NUMBER: _ClassVar[int]
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    receiver: bytes
    function: str
    arguments: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, receiver: _Optional[bytes] = ..., function: _Optional[str] = ..., arguments: _Optional[_Iterable[bytes]] = ...) -> None: ...

class ListLiteral(_message.Message):
    __slots__ = ("items",)
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, items: _Optional[_Iterable[bytes]] = ...) -> None: ...

class StructLiteral(_message.Message):
    __slots__ = ("message_name", "entries")
    class Entry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: bytes
        value: bytes
        def __init__(self, key: _Optional[bytes] = ..., value: _Optional[bytes] = ...) -> None: ...
    MESSAGE_NAME_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    message_name: str
    entries: _containers.RepeatedCompositeFieldContainer[StructLiteral.Entry]
    def __init__(self, message_name: _Optional[str] = ..., entries: _Optional[_Iterable[_Union[StructLiteral.Entry, _Mapping]]] = ...) -> None: ...

class Comprehension(_message.Message):
    __slots__ = ("item_name", "range", "result_name", "start", "test", "step", "result")
    ITEM_NAME_FIELD_NUMBER: _ClassVar[int]
    RANGE_FIELD_NUMBER: _ClassVar[int]
    RESULT_NAME_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    TEST_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    item_name: str
    range: bytes
    result_name: str
    start: bytes
    test: bytes
    step: bytes
    result: bytes
    def __init__(self, item_name: _Optional[str] = ..., range: _Optional[bytes] = ..., result_name: _Optional[str] = ..., start: _Optional[bytes] = ..., test: _Optional[bytes] = ..., step: _Optional[bytes] = ..., result: _Optional[bytes] = ...) -> None: ...
