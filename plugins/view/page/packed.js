// Reads what `page.rs` packs.

/** Reads values in postcard's encoding. */
export class Reader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.bytes = bytes;
    this.at = 0;
  }

  integer() {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = this.view.getUint8(this.at++);
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  }

  float() {
    return this.view.getFloat32((this.at += 4) - 4, true);
  }

  take(length = this.integer()) {
    return this.bytes.subarray(this.at, (this.at += length));
  }

  /**
   * @template T
   * @param {() => T} item
   */
  list(item) {
    return Array.from({ length: this.integer() }, item);
  }
}

/**
 * @param {ArrayBuffer} buffer
 * @returns {{json: any, blobs: Uint8Array[]}}
 */
export function unpack(buffer) {
  const reader = new Reader(new Uint8Array(buffer));
  const [json, ...blobs] = reader.list(() => reader.integer()).map((length) => reader.take(length));
  return { json: JSON.parse(new TextDecoder().decode(json)), blobs };
}

/** The data in the page itself, which a live page lacks. */
export async function embedded() {
  const text = atob(document.getElementById("data")?.textContent ?? "");
  if (!text) return null;
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return unpack(await new Response(stream).arrayBuffer());
}
