//! Numbers and strings as HBase writes them. Each function gives None if the bytes end early.

use bytes::Buf;

/// A length in LEB128.
#[inline]
pub fn varint(rest: &mut &[u8]) -> Option<usize> {
    prost::encoding::decode_varint(rest).ok()?.try_into().ok()
}

/// Hadoop's: a small number is its own byte. Otherwise that byte gives the sign, and how many more follow.
#[inline]
pub fn vlong(rest: &mut &[u8]) -> Option<i64> {
    match rest.try_get_i8().ok()? {
        small @ -112.. => Some(small.into()),
        first @ -120.. => Some(rest.try_get_uint((-112 - first) as usize).ok()? as i64),
        first => Some(!(rest.try_get_uint((-120 - first) as usize).ok()? as i64)),
    }
}

#[inline]
pub fn length(rest: &mut &[u8]) -> Option<usize> {
    rest.try_get_u32().ok().map(|length| length as usize)
}

/// What follows a length of two bytes: a key's row, or a cell's tags.
#[inline]
pub fn counted<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = rest.try_get_u16().ok()?;
    rest.split_off(..length.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vlong_has_either_sign_and_up_to_eight_bytes() {
        let read = |mut bytes: &[u8]| vlong(&mut bytes);
        assert_eq!([read(&[127]), read(&[0x90]), read(&[0x8E, 1, 0])], [Some(127), Some(-112), Some(256)]);
        assert_eq!(
            [read(&[0x87, 112]), read(&[0x80, 127, 255, 255, 255, 255, 255, 255, 255])],
            [Some(-113), Some(i64::MIN)]
        );
        assert_eq!([read(&[]), read(&[0x8E, 1])], [None, None]);
    }
}
