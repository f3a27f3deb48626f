//! The API's messages as JSON: fields as the .proto files name them, and enums in lower case
//! without their prefix.

use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, DynamicMessage, FieldDescriptor, ReflectMessage};
use serde_json::{Value, json};

static API: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(stridegate::api::DESCRIPTORS).unwrap_or_default());

pub fn of<M: prost::Name>(message: &M) -> Value {
    let decoded = API
        .get_message_by_name(&M::full_name())
        .and_then(|kind| DynamicMessage::decode(kind, &*message.encode_to_vec()).ok());
    decoded.map_or(Value::Null, |message| object(&message))
}

pub fn list<M: prost::Name>(name: &str, messages: &[M]) -> Value {
    json!({ name: messages.iter().map(of).collect::<Value>() })
}

fn object(message: &DynamicMessage) -> Value {
    if message.descriptor().package_name() == "google.protobuf" {
        return json!(message);
    }
    let entry = |field: FieldDescriptor| {
        let absent = field.supports_presence() && !message.has_field(&field);
        (
            field.name().to_owned(),
            if absent { Value::Null } else { value(&field, &message.get_field(&field)) },
        )
    };
    message.descriptor().fields().map(entry).collect()
}

fn value(field: &FieldDescriptor, held: &prost_reflect::Value) -> Value {
    use prost_reflect::Value::{Bool, EnumNumber, F64, List, Message, String, U32, U64};
    match held {
        Bool(flag) => json!(flag),
        U32(number) => json!(number),
        U64(number) => json!(number),
        F64(number) => json!(number),
        String(text) => json!(text),
        Message(message) => object(message),
        List(items) => items.iter().map(|item| value(field, item)).collect(),
        EnumNumber(number) => {
            let name = field
                .kind()
                .as_enum()
                .and_then(|kind| kind.get_value(*number))
                .map(|value| value.name().to_lowercase());
            json!(name.as_deref().and_then(|name| name.split_once('_')).map(|(_, short)| short))
        }
        _ => Value::Null,
    }
}
