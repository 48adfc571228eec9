// class-transformer ships no types for the module that holds what @Type() declared.
declare module 'class-transformer/cjs/storage.js' {
  import type { ExcludeMetadata, ExposeMetadata, TransformMetadata, TypeMetadata } from 'class-transformer';

  export const defaultMetadataStorage: {
    findTypeMetadata(target: unknown, property: string): TypeMetadata | undefined;
    _typeMetadatas: Map<unknown, Map<string, TypeMetadata>>;
    _transformMetadatas: Map<unknown, Map<string, TransformMetadata[]>>;
    _excludeMetadatas: Map<unknown, Map<string | undefined, ExcludeMetadata>>;
    _exposeMetadatas: Map<unknown, Map<string, ExposeMetadata>>;
  };
}
