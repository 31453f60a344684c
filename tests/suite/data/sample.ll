target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"
%struct.item = type { i16, double, i8 }
@items = dso_local local_unnamed_addr global <{ { i16, [6 x i8], double, i8, [7 x i8] }, %struct.item, %struct.item, %struct.item }> <{ { i16, [6 x i8], double, i8, [7 x i8] } { i16 1, [6 x i8] zeroinitializer, double 5.000000e-01, i8 2, [7 x i8] zeroinitializer }, %struct.item zeroinitializer, %struct.item zeroinitializer, %struct.item zeroinitializer }>, align 16
@.str = private unnamed_addr constant [7 x i8] c"%s %f\0A\00", align 1
@names = internal unnamed_addr constant [2 x ptr] [ptr @.str.1, ptr @.str.2], align 16
@.str.1 = private unnamed_addr constant [4 x i8] c"one\00", align 1
@.str.2 = private unnamed_addr constant [4 x i8] c"two\00", align 1
define dso_local double @total(ptr noundef readonly captures(none) %0, i32 noundef %1, ptr noundef captures(none) %2) local_unnamed_addr #0 {
  br label %4
4:
  %.014 = phi double [ 0.000000e+00, %3 ], [ %.1, %27 ]
  %.0 = phi i32 [ 0, %3 ], [ %28, %27 ]
  %5 = icmp slt i32 %.0, %1
  br i1 %5, label %7, label %6
6:
  ret double %.014
7:
  %8 = zext nneg i32 %.0 to i64
  %9 = getelementptr inbounds nuw %struct.item, ptr %0, i64 %8
  %10 = getelementptr inbounds nuw i8, ptr %9, i64 16
  %11 = load i8, ptr %10, align 8
  %12 = and i8 %11, 7
  switch i8 %12, label %27 [
    i8 0, label %13
    i8 2, label %17
    i8 5, label %23
  ]
13:
  %14 = getelementptr inbounds nuw i8, ptr %9, i64 8
  %15 = load double, ptr %14, align 8, !tbaa !9
  %16 = fadd double %.014, %15
  br label %27
17:
  %18 = load i16, ptr %9, align 8, !tbaa !13
  %19 = sext i16 %18 to i32
  %20 = sdiv i32 %19, %1
  %21 = sitofp i32 %20 to double
  %22 = fsub double %.014, %21
  br label %27
23:
  %24 = zext nneg i32 %.0 to i128
  %25 = load i128, ptr %2, align 16, !tbaa !14
  %26 = mul i128 %25, %24
  store i128 %26, ptr %2, align 16, !tbaa !14
  br label %27
27:
  %.1 = phi double [ %.014, %7 ], [ %16, %13 ], [ %22, %17 ], [ %.014, %23 ]
  %28 = add nuw nsw i32 %.0, 1
  br label %4, !llvm.loop !16
}
declare void @llvm.lifetime.start.p0(ptr captures(none)) #1
declare void @llvm.lifetime.end.p0(ptr captures(none)) #1
define dso_local noundef i32 @main(i32 noundef %0, ptr noundef readnone captures(none) %1) local_unnamed_addr #2 {
  %3 = alloca i128, align 16
  call void @llvm.lifetime.start.p0(ptr nonnull %3) #6
  store i128 3, ptr %3, align 16, !tbaa !14
  %4 = add nsw i32 %0, 3
  %5 = zext i32 %4 to i64
  %6 = call ptr @llvm.stacksave.p0()
  %7 = alloca %struct.item, i64 %5, align 16
  call void @llvm.memcpy.p0.p0.i64(ptr noundef nonnull align 16 dereferenceable(96) %7, ptr noundef nonnull align 16 dereferenceable(96) @items, i64 96, i1 false)
  %8 = and i32 %0, 1
  %9 = zext nneg i32 %8 to i64
  %10 = getelementptr inbounds nuw ptr, ptr @names, i64 %9
  %11 = load ptr, ptr %10, align 8, !tbaa !18
  %12 = call double @total(ptr noundef nonnull %7, i32 noundef 4, ptr noundef nonnull %3)
  %13 = call i32 (ptr, ...) @printf(ptr noundef nonnull dereferenceable(1) @.str, ptr noundef %11, double noundef %12)
  call void @llvm.stackrestore.p0(ptr %6)
  call void @llvm.lifetime.end.p0(ptr nonnull %3) #6
  ret i32 %13
}
declare ptr @llvm.stacksave.p0() #3
declare void @llvm.memcpy.p0.p0.i64(ptr noalias writeonly captures(none), ptr noalias readonly captures(none), i64, i1 immarg) #4
declare noundef i32 @printf(ptr noundef readonly captures(none), ...) local_unnamed_addr #5
declare void @llvm.stackrestore.p0(ptr) #3
attributes #0 = { nofree noinline norecurse nosync nounwind memory(argmem: readwrite) uwtable }
attributes #1 = { mustprogress nocallback nofree nosync nounwind willreturn memory(argmem: readwrite) }
attributes #2 = { nofree nounwind uwtable }
attributes #3 = { mustprogress nocallback nofree nosync nounwind willreturn }
attributes #4 = { mustprogress nocallback nofree nounwind willreturn memory(argmem: readwrite) }
attributes #5 = { nofree nounwind }
attributes #6 = { nounwind }
!llvm.module.flags = !{!0, !1, !2, !3}
!llvm.errno.tbaa = !{!5}
!0 = !{i32 1, !"wchar_size", i32 4}
!1 = !{i32 8, !"PIC Level", i32 2}
!2 = !{i32 7, !"PIE Level", i32 2}
!3 = !{i32 7, !"uwtable", i32 2}
!5 = !{!6, !6, i64 0}
!6 = !{!"int", !7, i64 0}
!7 = !{!"omnipotent char", !8, i64 0}
!8 = !{!"Simple C/C++ TBAA"}
!9 = !{!10, !12, i64 8}
!10 = !{!"item", !11, i64 0, !12, i64 8, !6, i64 16}
!11 = !{!"short", !7, i64 0}
!12 = !{!"double", !7, i64 0}
!13 = !{!10, !11, i64 0}
!14 = !{!15, !15, i64 0}
!15 = !{!"__int128", !7, i64 0}
!16 = distinct !{!16, !17}
!17 = !{!"llvm.loop.mustprogress"}
!18 = !{!19, !19, i64 0}
!19 = !{!"p1 omnipotent char", !20, i64 0}
!20 = !{!"any pointer", !7, i64 0}
