//! Options, written once.

/// Declares an operator's fields with their defaults. Those in the first braces can be read and
/// written as text, under their own names.
macro_rules! options {
    ($(#[$doc:meta])* $name:ident { $($key:ident: $type:ty = $default:expr,)* }
        $(private { $($(#[$note:meta])* $field:ident: $field_type:ty = $initial:expr,)* })?) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $name {
            $($key: $type,)*
            $($($(#[$note])* $field: $field_type,)*)?
        }

        impl $name {
            pub(crate) const DEFAULT: Self = Self {
                $($key: $default,)*
                $($($field: $initial,)*)?
            };
        }

        #[allow(unused_variables, unused_mut, reason = "an op may have no options")]
        impl $crate::call::Options for $name {
            fn read(&mut self, text: &$crate::call::OptionText) -> $crate::Result<()> {
                $($crate::call::options::Field::read(&mut self.$key, stringify!($key), text)?;)*
                Ok(())
            }

            fn write(&self) -> $crate::call::OptionText {
                let mut text = $crate::call::OptionText::new();
                $($crate::call::options::Field::write(&self.$key, stringify!($key), &mut text);)*
                text
            }
        }
    };
}

/// Gives a call a method that sets each of these fields of its operator.
macro_rules! setters {
    ($($(#[$doc:meta])* $field:ident: $type:ty;)*) => {$(
        $(#[$doc])*
        pub fn $field(mut self, $field: $type) -> Self {
            self.operator.$field = $field.into();
            self
        }
    )*};
}

/// In `impl Operator`: makes a project record the options, so that any later release can refuse a
/// call that has others.
macro_rules! recorded_options {
    () => {
        fn options(&self) -> Option<($crate::call::OptionText, Box<dyn $crate::call::Options>)> {
            Some(($crate::call::Options::write(self), Box::new(Self::DEFAULT)))
        }
    };
}
